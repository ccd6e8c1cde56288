import contextlib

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
