from hypothesis import given, settings
from hypothesis import strategies as st

from rowgate.data import Batch, Chunk, Failures, Rows
from rowgate.lazy import pl
from rowgate.report.rejects import masked_rejects
from rowgate.staging import Exposure

failures = st.tuples(st.integers(0, 3), st.sampled_from(["a", "b", 'c"\n]']), st.text(max_size=3))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(failures, min_size=1, max_size=8))
def test_each_row_has_its_messages_by_field_in_the_order_that_they_were_found(found):
    table, gathered, errors = Rows.from_records([{"n": n} for n in range(4)]), Failures(), {}
    for index, field, message in found:
        gathered.add(pl.Series([index]), field, "rule", message)
        errors.setdefault(index, {}).setdefault(field, []).append(message)
    rejects = masked_rejects(Batch.start(Chunk(table)).after("validate", table, gathered), 10, Exposure(("n",)), 3)
    expected = [{"row": n + 11, "step": "validate", "item": {"n": n}, "errors": errors[n]} for n in sorted(errors)]
    assert repr(rejects) == repr(expected[:3])
