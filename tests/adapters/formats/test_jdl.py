import pytest

from jobledger.adapters.formats.jdl.reader import FORMAT
from jobledger.adapters.formats.source import Source
from jobledger.domain.errors import BadInput


def read(text):
    return FORMAT.read(Source("job.jdl", f'Executable = "run";\n{text}'))


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("jobname = plain words", "name", "plain words"),
        ('JobName = "a;b # c"; // note\n# note\n/* note */', "name", "a;b # c"),
        ("Arguments = -u root://host/a b=1;", "command", ("run", "-u", "root://host/a", "b=1")),
        (r'Arguments = "\"a b\" > out";', "command", ("/bin/sh", "-c", 'run "a b" > out')),
        ('InputData = {"LFN:/vo/a", {/vo/b, ""},};', "input_data", ("LFN:/vo/a", "/vo/b")),
        ('InputSandbox = "a, b";', "input_sandbox", ("a", "b")),
        ("OutputSandbox = {*.log, out_%j};", "outputs", ("*.log", "out_[0-9]*")),
        ('Site = "ANY";', "sites", ()),
        ('BannedSites = {"A", "B"};', "banned_sites", ("A", "B")),
        ('Owner = ann; OwnerDN = "/CN=Ann";', "owner", "ann"),
        ('OwnerDN = "/CN=Ann";', "owner", "/CN=Ann"),
        ('VirtualOrganisation = "t2k.org";', "vo", "t2k.org"),
        ('NumberOfProcessors = "4"; Tags = {"8Processors"};', "cpus", 4),
        ('Tags = {"GPU"};', "gpus", 1),
        (
            'ExecutionEnvironment = {"A=x%20y"}; Environment = "B=1,2";',
            "env",
            {"A": "x y", "B": "1,2"},
        ),
        ('Arguments = "+%s";', "command", ("run", "+%s")),
    ],
)
def test_what_an_attribute_becomes(text, field, value):
    [spec] = read(text).specs
    assert getattr(spec, field) == value


def test_what_only_dirac_understands_is_kept_and_named():
    reading = read('Rank = other.A >= 2 &&\n other.B == "x";\nExtra = [a = 1; b = {2}];')
    assert reading.specs[0].origin.kept == (
        'Rank = other.A >= 2 && other.B == "x"',
        "Extra = [a = 1; b = {2}]",
    )
    assert reading.warnings == ["job.jdl:2: kept, with no effect on the local site: Rank, Extra"]


def test_a_repeated_attribute_replaces_the_first_with_a_warning():
    reading = read("EXECUTABLE = other;")
    assert reading.specs[0].command == ("other",)
    assert "replaces the one on line 1" in reading.warnings[0]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('Parameters = {"a b", c}; JobName = "%n %s";', ["0 a b", "1 c"]),
        (
            "Parameters=3; ParameterStart=2; ParameterStep=1; ParameterFactor=2; JobName=%s;",
            ["2", "5", "11"],
        ),
        ("Parameters = 2; ParameterStep = 0.5; JobName = %s;", ["1.0", "1.5"]),
        ("Parameters = 11; JobName = %n;", [f"{n:02}" for n in range(11)]),
        ('Parameters.a = {x, y}; ParameterStep.b = 2; JobName = "%(a)s%(b)s";', ["x1", "y3"]),
        ('Parameters = {"%n", "%s"}; JobName = %s;', ["%n", "%s"]),
    ],
)
def test_parameters_make_many_jobs(text, names):
    assert [spec.name for spec in read(text).specs] == names


@pytest.mark.parametrize("reference", ["%(in)s", '{"%(in)s"}', "{%(in)s}"])
def test_a_parameter_may_be_a_list(reference):
    specs = read(f"Parameters.in = {{{{/v/a, /v/b}}, {{/v/c}}}}; InputData = {reference};").specs
    assert [spec.input_data for spec in specs] == [("/v/a", "/v/b"), ("/v/c",)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('JobName = "a"\nArguments = "b";', "; is missing"),
        ("JobName = a\nArguments=b;", "; is missing"),
        ('JobName = "a" Arguments = "b";', "; is missing"),
        ('JobName = "a;\nArguments = "b";', "not closed"),
        ('InputSandbox = {"a" "b"};', "comma missing"),
        ('InputSandbox = {"a",', "ends too soon"),
        ("JobName = {a, b};", "one value"),
        ("InputSandbox = {{ files }};", "placeholder"),
        ('Arguments = "%(missing)s";', "placeholder"),
        ("{% if gpu %}", "placeholder"),
        ('Executable = "";', "nothing to run"),
        ('Type = "Collection";', "gLite"),
        ('Parameters = 2; Arguments = "_PARAM_";', "gLite"),
        ("Priority = high;", "whole number"),
        ("Parameters = 0;", "1 or more"),
        ("Parameters = 100001;", "100,000"),
        ("Parameters = 2; Parameters.a = {x};", "match them"),
        ("ParameterStart = 1;", "number of jobs"),
        ("Parameters = 9999; ParameterFactor = 10;", "grows past"),
        pytest.param(f'Parameters = 99999; Arguments = "%n{"a" * 999}";', "MiB", id="expansion"),
        pytest.param("A = " + "{" * 9999, "nest", id="depth"),
    ],
)
def test_a_refusal_names_the_file_the_line_and_the_cause(text, words):
    with pytest.raises(BadInput, match=rf"^job\.jdl:2: .*{words}"):
        read(text)
