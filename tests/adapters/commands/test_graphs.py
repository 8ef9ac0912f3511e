from msgspec import structs

from jobledger.adapters.client.pipeline_views import StepInfo
from jobledger.adapters.commands import graphs


def step(name, *needs, **fields):
    blank = dict.fromkeys(StepInfo.__struct_fields__)
    return StepInfo(
        **blank | {"name": name, "needs": needs, "type": "Job", "state": "waiting"} | fields
    )


def test_each_step_is_drawn_below_those_that_it_needs():
    steps = graphs.ordered(
        [step("d", "b", "c"), step("a"), step("b", "a"), step("c", "a"), step("e")]
    )
    assert [each.name for each in steps] == list("abcde")
    assert graphs.lanes(steps) == ["○", "├─○", "○ │", "○─┘", "○"]


def test_a_very_wide_graph_gets_marks_alone():
    roots = [step(str(n)) for n in range(40)]
    assert graphs.lanes([*roots, step("all", *map(str, range(40)))]) == ["○"] * 41


def test_a_name_stays_text_in_mermaid_and_dot():
    odd = step('a"] --> <b>\\', type="Condition")
    steps = [odd, structs.replace(step("b", odd.name), condition=odd.name, branch=False)]
    mermaid, dot = list(graphs.mermaid(steps)), list(graphs.dot(steps))
    assert mermaid[1] == '    s0{"a#34;#93; --#62; #60;b#62;#92;<br>waiting"}:::waiting'
    assert (mermaid[3], dot[3]) == ("    s0 -->|else| s1", "    s0 -> s1 [label=else];")
    assert dot[1].startswith(r'    s0 [label="a\"] --> <b>\\\nwaiting", shape=diamond')
