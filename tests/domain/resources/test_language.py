from dataclasses import FrozenInstanceError

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobledger.domain.errors import BadInput
from jobledger.resources import (
    Duration,
    ExecHost,
    ExecVnode,
    JobId,
    LicenseCount,
    Limit,
    Nodes,
    Obfuscation,
    Select,
    Size,
    StringList,
    VariableList,
)

names = st.text("abc", min_size=1, max_size=3).map("n{}".format)
counts = st.integers(1, 999)
awkward = st.text("ab ,='\"\\:+$")


def joined(separator, parts, **rules):
    return st.lists(parts, min_size=1, max_size=4, **rules).map(separator.join)


def shaped(pattern, *parts):
    return st.builds(pattern.format, *parts)


vnodes = shaped("{}:ncpus={}:mem={}mb", names, counts, counts)
TEXTS = {
    StringList: joined(",", names),
    VariableList: joined(
        ",", names | shaped("{}={}", names, st.sampled_from(["", "a=b", "'a,b'", r"a\,b"]))
    ),
    LicenseCount: joined(" ", shaped("{}:{}", names, counts), unique_by=lambda t: t.split(":")[0]),
    Select: joined(
        "+",
        shaped("{}ncpus={}:mem={}GB:host={}", st.sampled_from(["", "2:"]), counts, counts, names),
    ),
    Nodes: joined("+", shaped("{}:ppn={}:{}", counts | names, counts, names)),
    ExecVnode: joined("+", shaped("({})", joined("+", vnodes))),
    ExecHost: joined(
        "+", shaped("{}/{}", names, shaped("{}*{}", counts, counts) | shaped("0-{},1000", counts))
    ),
    JobId: shaped(
        "{}{}{}",
        counts,
        st.sampled_from(["", "[]", "[0]", "[7]"]),
        st.just("") | shaped(".{}.org", names),
    ),
    Limit: shaped(
        "{}=[{}:{}={}],[o:PBS_ALL=9]",
        st.sampled_from(
            [
                "max_run",
                "max_queued",
                "max_run_soft",
                "max_run_res_soft.ncpus",
                "max_queued_res.mem",
            ]
        ),
        st.sampled_from("ugp"),
        names,
        counts,
    ),
}
each_type = pytest.mark.parametrize("kind", TEXTS, ids=lambda kind: kind.__name__)


@each_type
@given(data=st.data())
def test_each_type_prints_back_what_it_parsed(kind, data):
    value = kind.parse(text := data.draw(TEXTS[kind]))
    assert str(value) == text
    assert kind.parse(value.canonical()) == value
    assert hash(kind.parse(value.canonical())) == hash(value)
    with pytest.raises(FrozenInstanceError):
        value._written = ""


@pytest.mark.parametrize("kind", [*TEXTS, Size, Duration], ids=lambda kind: kind.__name__)
@given(st.text("an1:+=,()[]/*-.'\"\\ #"))
def test_any_text_is_refused_or_survives_a_round_trip(kind, text):
    try:
        value = kind.parse(text)
    except BadInput as error:
        assert str(error)
    else:
        assert kind.parse(value.canonical()) == value


@given(st.dictionaries(names, st.none() | awkward), st.lists(awkward))
def test_lists_hold_any_text(variables, strings):
    for value in (VariableList(tuple(variables.items())), StringList(tuple(strings))):
        assert type(value).parse(str(value)) == value


def test_variables_may_hold_equals_quotes_and_escaped_commas():
    variables = VariableList.parse(r"""A=x=y,B='1,2',C=1\,2, "D='a,b'",E,F=""")
    assert dict(variables.items) == {
        "A": "x=y",
        "B": "1,2",
        "C": "1,2",
        "D": "a,b",
        "E": None,
        "F": "",
    }
    assert (variables + VariableList.parse("A=2"))["A"] == "2"


@given(counts, counts)
def test_licence_counts_add(a, b):
    total = LicenseCount.parse(f"Used:{a} Free:0") + LicenseCount.parse(f"Used:{b}")
    assert str(total) == f"Used:{a + b} Free:0"


@given(st.lists(st.tuples(counts, counts, counts), min_size=1, max_size=4))
def test_totals_agree_with_integers(chunks):
    cpus = sum(count * ncpus for count, ncpus, _ in chunks)
    memory = Size(sum(count * mem for count, _, mem in chunks) << 20)
    select = Select.parse("+".join(f"{n}:ncpus={c}:mem={m}mb" for n, c, m in chunks))
    assert select.totals == {"ncpus": cpus, "mem": memory}
    assert (select + select).totals == {"ncpus": 2 * cpus, "mem": memory * 2}
    nodes = Nodes.parse("+".join(f"{n}:ppn={c}" for n, c, _ in chunks))
    assert nodes.select(pmem=Size(3)).memory == Size(3 * cpus)
    placed = "+".join(f"(v:ncpus={n * c}+w:mem={n * m}mb)" for n, c, m in chunks)
    assert ExecVnode.parse(placed).totals == select.totals
    assert ExecHost.parse("+".join(f"h/0-{n - 1}*{c}" for n, c, _ in chunks)).cpus == cpus


def test_a_chunk_with_no_ncpus_gets_one():
    select = Select.parse("2:ncpus=4:mem=8gb+1:ngpus=1")
    assert (select.totals["ncpus"], select.cpus, select.gpus, select.count) == (8, 9, 1, 3)


def test_a_node_property_is_not_a_size():
    select = Nodes.parse("3:mem128+node7:ppn=2:gpus=1").select()
    assert (select.cpus, select.gpus, select.memory) == (5, 1, None)


def test_placements_name_their_hosts():
    assert ExecVnode.parse("(a:ncpus=2+b:mem=1gb)+(a:ncpus=1)").vnodes == ("a", "b")
    hosts = ExecHost.parse("a/0-3,5+b/1")
    assert (hosts.hosts, hosts.cpus) == (("a", "b"), 6)


@given(counts, counts)
def test_job_ids_sort_by_number(a, b):
    assert (JobId.parse(f"{a}.s") < JobId.parse(f"{b}.s")) == (a < b)
    assert (JobId.parse(f"1[{a}]") >= JobId.parse(f"1[{b}]")) == (a >= b)


def test_a_named_limit_takes_a_size_and_replaces_the_generic_one_even_when_higher():
    limit = Limit.parse("max_run_res.mem=[u:alice=10gb],[u:PBS_GENERIC=4gb]")
    assert limit.amount_for("u", "alice") == Size(10 << 30)
    assert limit.amount_for("u", "bob") == Size(4 << 30)
    assert limit.amount_for("g", "alice") is None
    assert (limit + Limit.parse("max_run_res.mem=[u:bob=1b]")).amount_for("u", "bob") == Size(1)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Select, "0:ncpus=1"),
        (Select, "1:ncpus="),
        (Select, "1:ncpus=1+"),
        (Select, "1:ncpus=1:ncpus=2"),
        (Nodes, "2:ppn=abc"),
        (Nodes, "2:ppn=0"),
        (ExecVnode, "(a:ncpus=1"),
        (ExecHost, "a/3-1"),
        (JobId, "abc"),
        (Limit, "max_run=[u:alice=10gb]"),
        (Limit, "max_run=[o:alice=1]"),
        (Limit, "max_walk=[u:a=1]"),
        (VariableList, "A='x"),
        (LicenseCount, "Used"),
    ],
)
def test_malformed_values_are_refused(kind, text):
    with pytest.raises(BadInput):
        kind.parse(text)


@each_type
@given(data=st.data())
def test_an_obfuscated_value_is_valid_and_has_none_of_the_names(kind, data):
    hidden = Obfuscation(b"key").apply(kind.parse(data.draw(TEXTS[kind])))
    assert kind.parse(str(hidden)) == hidden
    assert not any(
        name in str(hidden).replace("ncpus", "").replace("run", "") for name in ("na", "nb", "nc")
    )


def test_a_name_has_one_alias_for_each_key_and_amounts_stay():
    hide = Obfuscation(b"key")
    placed = hide.apply(ExecVnode.parse("(node7:ncpus=2)"))
    assert placed.vnodes == hide.apply(ExecHost.parse("node7/0*2")).hosts == (hide.alias("node7"),)
    assert placed.totals == {"ncpus": 2}
    assert Obfuscation(b"other").alias("node7") != hide.alias("node7")
