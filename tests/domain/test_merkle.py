from hashlib import sha256

import pytest

from jobledger.domain import merkle
from jobledger.engine.proof.messages import TreeHead
from jobledger.engine.proof.tree import Tree

# Certificate Transparency's reference leaves, and the root of each of their prefixes.
LEAVES = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657"]
LEAVES += ["606162636465666768696a6b6c6d6e6f"]
ROOTS = [
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
    "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
    "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
    "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
    "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
    "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef",
    "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
    "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
]


def by_the_rfc(entries):
    if len(entries) == 1:
        return sha256(b"\0" + entries[0]).digest()
    split = 1 << (len(entries) - 1).bit_length() - 1
    return sha256(b"\1" + by_the_rfc(entries[:split]) + by_the_rfc(entries[split:])).digest()


def as_documented(position, stream, version, type, state):
    numbers = position.to_bytes(8, "big") + version.to_bytes(4, "big")
    return numbers + sha256(state).digest() + stream.encode() + b"\0" + type.encode()


@pytest.mark.parametrize("size", range(9))
def test_roots_are_those_of_certificate_transparency(size):
    hashes = [sha256(b"\0" + bytes.fromhex(leaf)).digest() for leaf in LEAVES[:size]]
    assert merkle.root(hashes).hex() == ROOTS[size]


@pytest.mark.parametrize("size", [1, 2, 255, 256, 257, 512, 700, 769, 1024, 1500])
def test_a_tree_of_blocks_has_the_rfcs_root_at_every_checkpoint(size):
    events = [(n, f"site-é{n}", n % 7, "t", b"%d" % n) for n in range(1, 1501)]
    expected = by_the_rfc([as_documented(*event) for event in events[:size]]).hex()
    short, long = Tree(), Tree([TreeHead("", size, expected)])
    for tree, log in (short, events[:size]), (long, events):
        for start in range(0, len(log), merkle.BLOCK):
            tree.add(log[start : start + merkle.BLOCK])
    assert short.root() == expected
    assert long.verdict([], 0, 0).checkpointed == size
