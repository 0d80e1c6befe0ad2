"""The columnar reader of the commands' own output, against the decoder that it stands in for."""

import io
import random

import pytest

from rowgate.data.values import decoder
from rowgate.errors import RowgateError
from rowgate.files import JsonInput
from rowgate.files.json_flat import flat_table

TEXTS = ['""', '" "', '"a,b"', '":null"', '"null"', '"},{"', '"名 😀"', '"#x"', '"\u2028"', '"007"', "null"]
BARE = ["0", "-0", "-12", "9223372036854775808", "1.50", "-0.0", "true", "false", "null"]
ODD = ['"a\\"b"', '"7"', "7", "1e3", "[1]", '{"f0":1}', "01", "1.", '"a\tb"', "nul", '"a"b"', '1,"f0":2', '1,"late":2']


def records(rng: random.Random) -> list[list[str]]:
    pools = [rng.sample(pool, rng.randint(1, 4)) for pool in rng.choices([TEXTS, BARE], k=rng.randint(1, 5))]
    return [[rng.choice(pool) for pool in pools] for _ in range(9000 // len(pools))]


def as_lines(rows: list[list[str]], separator: str) -> bytes:
    objects = ("{" + ",".join(f'"f{n}":{value}' for n, value in enumerate(row)) + "}" for row in rows)
    return f"{separator}\n".join(objects).encode()


@pytest.mark.parametrize("seed", range(20))
def test_flat_records_read_as_the_decoder_reads_them(seed):
    rows, separator = records(random.Random(seed)), "," * (seed % 2)
    table = flat_table(as_lines(rows, separator), separator.encode())
    assert repr(table.to_python()) == repr(decoder.decode(b"[%s]" % as_lines(rows, ",")))


@pytest.mark.parametrize("odd", ODD)
def test_one_odd_value_is_read_or_refused_like_any_other(odd):
    rng = random.Random(odd)
    rows = records(rng)
    rng.choice(rows)[-1] = odd
    text = b"[\n%s\n]" % as_lines(rows, ",")
    chunks = JsonInput(io.BytesIO(text), "in")
    try:
        expected = decoder.decode(text)
    except ValueError:
        with pytest.raises(RowgateError):
            list(chunks)
    else:
        assert [row for chunk in chunks for row in chunk.table.to_python()] == expected


def test_lines_are_counted_through_flat_records():
    with pytest.raises(RowgateError, match="in:9001: not valid JSON"):
        list(JsonInput(io.BytesIO(as_lines([["1"]] * 9000, "") + b"\nnonsense"), "in"))
