import pytest

from jobledger.domain.capacity import Resources
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.event import Recorded
from jobledger.domain.site import decisions, state
from jobledger.domain.site.description import Description
from jobledger.domain.site.events import OwnersChanged, StorageChanged

MACHINE = Description(arch="x86_64", os="linux")
NEW = state.begin("local", *decisions.add_local("ann", Resources(1, 1, 0), "/storage", MACHINE, 0))


def evolve(site, fact):
    return state.evolve(site, Recorded(1, "site-local", 2, fact.data.TYPE, 0, "ann", fact))


def test_a_new_site_is_its_creators_alone():
    assert (NEW.allows("ann"), NEW.allows("bob")) == (True, False)
    with pytest.raises(Refused, match="--allow-owner bob"):
        decisions.admit_worker(NEW, "bob")


def test_only_real_changes_of_owners_are_recorded():
    [fact] = decisions.change_owners(NEW, ["bob", "bob"], ["ann", "eve"], 0)
    assert fact.data == OwnersChanged(("bob",), ("ann",))
    site = evolve(NEW, fact)
    assert site.owners == ("bob",)
    assert decisions.change_owners(site, ["bob"], ["ann"], 0) == []


def test_nobody_can_be_denied_while_everyone_is_allowed():
    site = evolve(NEW, *decisions.change_owners(NEW, ["*"], [], 0))
    assert site.allows("eve")
    with pytest.raises(Refused, match="allows everyone"):
        decisions.change_owners(site, [], ["eve"], 0)
    assert not evolve(site, *decisions.change_owners(site, [], ["*"], 0)).allows("eve")


def test_an_owner_cannot_be_both_allowed_and_denied():
    with pytest.raises(BadInput, match="both"):
        decisions.change_owners(NEW, ["bob"], ["bob"], 0)


def test_storage_is_an_absolute_path():
    assert decisions.change_storage(NEW, "/storage", 0) == []
    assert decisions.change_storage(NEW, "/other", 0)[0].data == StorageChanged("/other")
    with pytest.raises(BadInput, match="absolute"):
        decisions.change_storage(NEW, "other", 0)
