"""Flower's client for the `many` workload. Ray's actors import this module, and so keep its data and network."""

from functools import cache
from pathlib import Path

import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from networks import Network
from torch.nn import functional
from workload import Workload

app = ClientApp()


@cache
def resident(run: str) -> tuple[Workload, Network]:
    torch.set_num_threads(1)
    work = Workload(Path(run))
    return work, Network(work.group, 0, work.data.pixels.shape[1:])


def train(message: Message, context: Context) -> Message:
    work, network = resident(message.content["config"]["run"])
    network.load_state_dict(message.content["arrays"].to_torch_state_dict())
    samples = work.data.at(work.train_rows(context.node_config["partition-id"]))
    x, y = samples.inputs(), samples.labels
    optimizer = torch.optim.SGD(network.parameters(), lr=work.rate)
    for rows in work.shuffled_batches(len(y)):
        functional.cross_entropy(network(x[rows]), y[rows]).backward()
        optimizer.step()
        optimizer.zero_grad()
    content = {"arrays": ArrayRecord(network.state_dict()), "metrics": MetricRecord({"num-examples": len(y)})}
    return Message(RecordDict(content), reply_to=message)


app.train()(train)
