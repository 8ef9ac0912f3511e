import pytest
from msgspec.structs import replace

from jobledger.domain.capacity import Resources
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.event import Recorded
from jobledger.domain.site import decisions, events, state
from jobledger.domain.site.description import Description, Directory, FileServer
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
    [fact] = decisions.change_owners(NEW, ["bob", "bob"], ["ann", "ann"], 0)
    assert fact.data == OwnersChanged(("bob",), ("ann",))
    site = evolve(NEW, fact)
    assert site.owners == ("bob",)
    assert decisions.change_owners(site, ["bob"], [], 0) == []


def test_only_an_owner_who_is_allowed_can_be_denied():
    with pytest.raises(Refused, match=r"eve is not allowed at site .* it allows ann"):
        decisions.change_owners(NEW, [], ["ann", "eve"], 0)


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


def test_an_update_records_only_what_differs():
    wanted = Description(cpus=4)
    with pytest.raises(Refused, match="--update"):
        decisions.add("local", NEW, wanted, "ann", False, 0)
    [fact] = decisions.add("local", NEW, wanted, "ann", True, 0)
    assert fact.data == events.SiteChanged(("cpus",), Description(), wanted)
    site = evolve(NEW, fact)
    assert site.description == Description("local", arch="x86_64", os="linux", cpus=4)
    assert decisions.add("local", site, wanted, "ann", True, 0) == []


def test_a_site_of_imported_history_cannot_be_made_to_run_jobs():
    site = state.begin("old", *decisions.add_observed(0))
    with pytest.raises(Refused, match="imported history"):
        decisions.add("old", site, Description("slurm"), "ann", True, 0)
    with pytest.raises(Refused, match="imported history"):
        decisions.change_state(site, "banned", None, 0)


def test_only_a_remote_directory_may_have_a_relative_path():
    def served_by(url):
        return Description(directories=(Directory("sharedScratch", "b", None, (FileServer(url),)),))

    assert decisions.add("a", None, served_by("s3://store/b"), "ann", False, 0)
    with pytest.raises(BadInput, match="absolute"):
        decisions.add("a", None, served_by("file:///b"), "ann", False, 0)


def test_a_state_is_news_when_it_or_its_reason_differs():
    assert decisions.change_state(NEW, "open", "still", 0) == []
    site = evolve(NEW, *decisions.change_state(NEW, "draining", "disks", 7))
    assert (site.state, site.mark) == ("draining", state.Mark("ann", 7, "disks"))
    assert decisions.change_state(site, "draining", "disks", 8) == []
    assert decisions.change_state(site, "draining", "fans", 8)[0].data == events.SiteDrained("fans")


def test_opening_lifts_quarantines():
    site = replace(NEW, quarantines=(state.Quarantine("n1", 0, 9, 5, 2),))
    [fact] = decisions.change_state(site, "open", "mended", 1)
    assert fact.data == events.QuarantineLifted("n1", "mended")
    assert evolve(site, fact).quarantines == ()
