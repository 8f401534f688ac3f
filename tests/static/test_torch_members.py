import json
import operator

import pytest
import torch

from auditor.static.flow import torch_members

OWNERS = ("torch", "torch.nn", "torch.nn.functional", "torch.nn.Module", "torch.Tensor")


def installed(owner):
    namespace = operator.attrgetter(owner.removeprefix("torch."))(torch) if "." in owner else torch
    # Submodules appear as other tests import them.
    return {
        name for name in dir(namespace) if name[:2] != "__" and not isinstance(vars(namespace).get(name), type(torch))
    }


@pytest.mark.parametrize("owner", OWNERS)
def test_the_table_has_every_name_of_the_installed_torch(owner):
    assert installed(owner) - torch_members.namespaces()[owner] == set()


@pytest.mark.parametrize(
    ("path", "is_new"),
    [
        ("torch.nn.FusedLayer", True),
        ("torch.nn.Linear", False),
        ("torch.nn.functional", False),
        ("torch.cuda", False),
        ("torch.Tensor.__bool__", False),
        ("torch.(computed at 7)", False),
        ("torch.cuda.anything", False),
    ],
)
def test_only_a_plain_name_that_a_listed_namespace_lacks_is_new(path, is_new):
    assert torch_members.is_new(path) is is_new


if __name__ == "__main__":
    table = torch_members.namespaces()
    modules = {"torch": set(dir(torch)), "torch.nn": set(dir(torch.nn))}
    names = {owner: installed(owner) | modules.get(owner, set()) | table.get(owner, set()) for owner in OWNERS}
    lines = {owner: " ".join(sorted(name for name in found if name[:2] != "__")) for owner, found in names.items()}
    torch_members.TABLE.write_text(json.dumps(lines, indent=0) + "\n")
