"""One of pfl-research's workers for the `many` workload. It prints one line of JSON for each round.

It follows pfl's guide to fast simulations: data in memory as `Dataset`s, and a central evaluation that takes large
batches and is sharded among the workers.
"""

import sys
from pathlib import Path

import file_rendezvous  # noqa: F401
import numpy as np
import torch
from networks import INFERENCE_BATCH, Network
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.central_evaluation import CentralEvaluationCallback
from pfl.data import FederatedDataset, get_user_sampler
from pfl.data.dataset import Dataset
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics, StringMetricName, Weighted
from pfl.model.pytorch import PyTorchModel
from timing import RoundClock
from torch import Tensor
from torch.nn import functional
from workload import Workload

EVALUATION = NNEvalHyperParams(local_batch_size=INFERENCE_BATCH["cpu"])


class Classifier(Network):
    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self(x), labels)

    def metrics(self, x: Tensor, labels: Tensor) -> dict[str, Weighted]:
        return {"accuracy": Weighted(int(self.count_correct(x, labels)), len(labels))}


def dataset_of(work: Workload, rows: np.ndarray) -> Dataset:
    samples = work.data.at(rows)
    return Dataset((samples.inputs(), samples.labels))


class EndOfRound(CentralEvaluationCallback):
    """Evaluates after the same rounds as medley did, and keeps the time."""

    def __init__(self, work: Workload) -> None:
        super().__init__(dataset_of(work, work.all_test_rows()), EVALUATION, format_fn=StringMetricName)
        self.work = work
        self.clock = RoundClock()

    def on_train_begin(self, *, model: PyTorchModel) -> Metrics:
        metrics = super().on_train_begin(model=model)  # by which pfl learns that it may shard the later ones
        self.clock.restart()
        return metrics

    def after_central_iteration(
        self, aggregate_metrics: Metrics, model: PyTorchModel, *, central_iteration: int
    ) -> tuple[bool, Metrics]:
        number, accuracy = central_iteration + 1, None
        if self.work.is_evaluated(number):
            _, metrics = super().after_central_iteration(aggregate_metrics, model, central_iteration=number)
            accuracy = float(metrics[StringMetricName("accuracy")].overall_value)
        self.clock.end_round(accuracy)
        return False, Metrics()


def main() -> None:
    work = Workload(Path(sys.argv[1]))
    np.random.seed(work.seed)  # Workers must draw alike.
    torch.manual_seed(work.seed)
    network = Classifier(work.group, 0, work.data.pixels.shape[1:])
    work.start_as_medley(network)
    users = FederatedDataset(
        lambda client: dataset_of(work, np.random.permutation(work.train_rows(client))),
        get_user_sampler("minimize_reuse", np.random.permutation(work.clients).tolist()),
    )
    FederatedAveraging().run(
        # At this frequency the clients score themselves in the first round only, which is the least that pfl allows.
        NNAlgorithmParams(work.rounds, work.rounds, train_cohort_size=work.cohort_size, val_cohort_size=0),
        SimulatedBackend(users, val_data=None, postprocessors=[WeightByDatapoints()]),
        PyTorchModel(network, torch.optim.SGD, torch.optim.SGD(network.parameters(), lr=1.0)),
        NNTrainHyperParams(local_batch_size=work.batch, local_num_epochs=1, local_learning_rate=work.rate),
        EVALUATION,
        callbacks=[EndOfRound(work)],
        send_metrics_to_platform=False,
    )


if __name__ == "__main__":
    main()
