"""Imported before pfl, it makes pfl's workers meet through the file that PFL_WORKER_ADDRESSES names.

pfl has them meet at PyTorch's TCP store, which listens on every interface. The rounds' traffic does not use the store.
"""

import torch.distributed

_init_process_group = torch.distributed.init_process_group


def init_through_file(init_method: str, **arguments: object) -> None:
    _init_process_group(init_method=init_method.replace("tcp://", "file://", 1), **arguments)


torch.distributed.init_process_group = init_through_file
