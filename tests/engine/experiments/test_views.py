"""What an experiment shows beyond its own events."""

from jobledger import JobSpec


def test_an_experiment_shows_as_of_the_moment_at_which_a_trial_was_proposed(ledger):
    """The trial's job is dated a little later."""
    space = {"x": {"_type": "uniform", "_value": [0, 1]}}
    experiment = ledger.start_experiment(search_space=space, trial=JobSpec(command="true"))
    [proposed] = ledger.audit(type="trial.proposed")
    assert experiment.show(as_of=proposed.occurred_at).trials == {"waiting": 1}
