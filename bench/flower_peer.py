"""Repeats a medley run of FedAvg in Flower's simulation engine, and prints one line of JSON for each round.

There is one single-threaded Ray actor for each core. The server evaluates on all clients' test data at once, on every
core, which spares Flower a message to each client.
"""

import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

# Flower and Ray read these as they are imported. They turn off telemetry and logs, and keep Ray on loopback.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_LOG_LEVEL="ERROR",
    RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
)

import flower_client
import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from machine import CORES
from networks import Network
from timing import RoundClock
from workload import Workload


class StrictFedAvg(FedAvg):
    """Flower goes on without a client that has failed, which would pass for speed."""

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> object:
        replies = list(replies)
        errors = [reply.error.reason for reply in replies if reply.has_error()]
        if errors or len(replies) != self.min_train_nodes:
            raise RuntimeError(f"round {server_round} had {len(replies)} replies, and the errors {errors[:1]}")
        return super().aggregate_train(server_round, replies)


def server_for(work: Workload) -> ServerApp:
    torch.manual_seed(work.seed)
    test = work.data.at(work.all_test_rows())
    x, network, clock = test.inputs(), Network(work.group, 0, test.pixels.shape[1:]), RoundClock()
    work.start_as_medley(network)

    def end_round(number: int, arrays: ArrayRecord) -> None:
        if number == 0:
            clock.restart()
        elif work.is_evaluated(number):
            network.load_state_dict(arrays.to_torch_state_dict())
            clock.end_round(int(network.count_correct(x, test.labels)) / len(x))
        else:
            clock.end_round(None)

    def serve(grid: Grid, _: Context) -> None:
        torch.set_num_threads(CORES)
        strategy = StrictFedAvg(
            fraction_train=1 / work.clients,
            min_train_nodes=work.cohort_size,
            min_available_nodes=work.clients,
            fraction_evaluate=0.0,
        )
        config = ConfigRecord({"run": str(work.run)})
        first = ArrayRecord(network.state_dict())
        strategy.start(grid, first, 1, train_config=config)  # Untimed and thrown away: Ray and its actors are starting.
        strategy.start(grid, first, work.rounds, train_config=config, evaluate_fn=end_round)

    app = ServerApp()
    app.main()(serve)
    return app


def main() -> None:
    work = Workload(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory() as home:
        # Without this file Ray asks the clouds' metadata addresses where it is, even with its usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ["HOME"] = home
        start = {"address": "local", "num_cpus": CORES, "num_gpus": 0, "resources": {"TPU": 0}, "_temp_dir": home}
        backend = {
            "client_resources": {"num_cpus": 1, "num_gpus": 0},
            "init_args": start | {"include_dashboard": False, "log_to_driver": False},
        }
        run_simulation(server_for(work), flower_client.app, work.clients, backend_config=backend)


if __name__ == "__main__":
    main()
