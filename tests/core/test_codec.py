import contextlib
import tracemalloc

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import trajectories

from habitus.core import codec
from habitus.core.errors import DamagedDataError
from habitus.core.trajectories import Trajectories

atoms = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
values = st.recursive(
    atoms,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.integers(0, 9) | st.text(), inner),
)


@given(values)
def test_python_values_come_back_with_their_types(value):
    assert repr(codec.decode(codec.encode(value))) == repr(value)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
@pytest.mark.parametrize("shape", [(), (0,), (3, 2)])
def test_arrays_come_back(dtype, shape):
    array = np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape).T
    np.testing.assert_array_equal(codec.decode(codec.encode(array)), array, strict=True)


def test_a_generator_state_with_128_bit_integers_survives():
    rng, copy = np.random.default_rng(1), np.random.default_rng(2)
    copy.bit_generator.state = codec.decode(codec.encode(rng.bit_generator.state))
    assert copy.random() == rng.random()


@pytest.mark.parametrize("array", [["|O", [1], bytes(8)], ["<f4", [2**40], b""], ["<U1", [1], bytes(4)]])
def test_an_array_that_is_not_what_it_claims_is_refused(array):
    with pytest.raises(DamagedDataError):
        codec.decode(msgpack.packb(msgpack.ExtType(1, msgpack.packb(array))))


def test_any_changed_byte_breaks_a_seal():
    sealed = codec.seal({"weights": np.arange(4.0)})
    for index in range(len(sealed)):
        with pytest.raises(DamagedDataError, match="checksum"):
            codec.unseal(sealed[:index] + bytes([sealed[index] ^ 1]) + sealed[index + 1 :])


def test_damaged_trajectories_give_a_clear_error_or_are_consistent():
    data = trajectories((1, 3, True, 0), (2, 2, False, 1)).encode()
    rng = np.random.default_rng(0)
    for index in range(len(data)):
        with pytest.raises(DamagedDataError):
            Trajectories.decode(data[:index])
        for byte in rng.integers(256, size=4):
            with contextlib.suppress(DamagedDataError):
                decoded = Trajectories.decode(data[:index] + bytes([byte]) + data[index + 1 :])
                assert {len(column) for column in decoded.steps.values()} == {len(decoded)}


@given(st.data())
def test_any_bytes_decode_or_give_a_clear_error_in_little_memory(data):
    whole = bytearray(codec.encode({"a": (np.arange(3.0), 2**70), "b": [{1: b"x"}, "text", np.zeros((0, 2))]}))
    huge = st.sampled_from([bytes([kind]) + b"\x7f\xff\xff\xff" for kind in (0xC6, 0xC9, 0xDB, 0xDD, 0xDF)])
    for at, patch in data.draw(st.lists(st.tuples(st.integers(0, len(whole)), huge | st.binary()), max_size=4)):
        whole[at : at + len(patch)] = patch
    tracemalloc.start()
    with contextlib.suppress(DamagedDataError):
        codec.decode(bytes(whole))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7
