"""Each rewrite saves the bytes that it should, and leaves every element of the result as it was."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.shrinking import random_networks as layers
from tests.shrinking.networks import Network, dims
from tests.shrinking.planning import BEFORE, apply, shrink
from tests.shrinking.random_networks import examples, stacks
from tests.upstream import run


def exact(network, **options):
    shrunk = shrink(network, **options)
    assert run(shrunk.text) == run(network)
    return shrunk


def predicted(network, **options):
    return apply(network, *BEFORE, ("mem-shrink", options))


def bottleneck(net, x, channels, kernel=3, stride=1):
    zero = -5 if x.element == "i8" else None
    wide = net.same(net.conv(x, 6 * x.shape[3]), kernel, -5)
    return net.conv(net.depthwise(wide, (kernel, kernel), (stride, stride), zero=zero), channels)


@examples(6)
@given(stacks(layers.convolution))
def test_padding_of_any_geometry_is_never_stored(network):
    model = exact(network).text.split("func.func @main")[0]
    assert not re.search(r"linalg\.fill ins\(%\w+ : i8\)", model)


@examples(5)
@given(stacks(layers.exported))
def test_chains_of_transposes_broadcasts_and_pads_fold(network):
    assert "linalg.broadcast" not in exact(network).text


@examples(5)
@given(stacks(layers.bottleneck), st.sampled_from([0, 0.05, 0.3]))
def test_bottlenecks_are_exact_at_any_limit(network, share):
    before, lowest = predicted(network).peaks
    limit = lowest + int(share * (before - lowest))
    assert exact(network, limit=(limit,)).peaks[1] <= limit


@examples(6)
@given(stacks(layers.bottleneck, layers.convolution), st.sampled_from([1.2, 4.0]))
def test_recomputation_is_exact_and_stays_within_its_factor(network, factor):
    shrunk = exact(network, recompute=factor)
    assert shrunk.peaks[1] <= predicted(network).peaks[1]
    assert shrunk.factor <= factor


@examples(3)
@given(stacks(layers.enlarged))
def test_upsampling_is_exact(network):
    exact(network)


def test_a_window_holds_no_padding():
    net = Network(alignment=4)
    x = net.conv(net.argument((1, 24, 5, 2), "i8"), 64)
    y = net.conv(net.depthwise(net.same(x, 7, -5), (7, 7), zero=-5), 1)
    window, result, one_pixel = 7 * 5 * 64, 24 * 5, 64 + 4
    assert exact(net.module([y])).arena <= window + result + one_pixel


@pytest.mark.parametrize("value", [1, 3])
@pytest.mark.parametrize(
    "between",
    [
        lambda net, x: x,
        lambda net, x: net.transpose(x, (0, 2, 1, 3)),
        lambda net, x: net.subview(x, (0, 1, 1, 0), (1, 5, 4, 4), (1, 2, 2, 1)),
        lambda net, x: net.subview(x, (0, 1, 0, 0), (1, 1, 9, 4)),
    ],
    ids=["nothing", "transpose", "strided crop", "a row of padding"],
)
def test_padding_around_padding(between, value):
    net = Network(alignment=4)
    inner = net.pad(net.conv(net.argument((1, 7, 6, 2)), 4), (3, 2), (2, 1))
    outer = net.pad(between(net, inner), (1, 1), (2, 2), value)
    before, after = exact(net.module([net.conv(outer, 2, (3, 3))])).peaks
    assert after < before / 2


def test_an_upsampled_image_is_never_whole():
    net = Network(alignment=4)
    x = net.conv(net.argument((1, 16, 4, 2)), 8)
    large = net.remap(x, (1, 32, 8, 8), ["d0", "d1 floordiv 2", "d2 floordiv 2", "d3"])
    assert exact(net.module([net.conv(large, 1)])).arena < 32 * 8 * 8 * 4 / 4


@pytest.mark.parametrize("element", ["i8", "f32"])
def test_a_wide_tensor_under_a_large_kernel_is_sliced_by_channel(element):
    net = Network(alignment=4)
    x = net.conv(net.argument((1, 5, 5, 8), element), 8)
    wide = 5 * 5 * 48 * (1 if element == "i8" else 4)
    assert exact(net.module([bottleneck(net, x, 2, kernel=7)])).arena < wide / 2


@pytest.mark.parametrize(
    ("element", "combiner", "is_sliced"),
    [
        ("i8", "arith.addi %x0, %out : i8", True),
        ("i8", "arith.maxui %out, %x0 : i8", True),
        ("i8", "arith.addi %x0, %out overflow<nsw> : i8", False),
        ("i8", "arith.subi %x0, %out : i8", False),
        ("f32", "arith.addf %x0, %out : f32", False),
    ],
)
def test_only_an_exact_reduction_is_sliced_along_an_inner_dimension(element, combiner, is_sliced):
    # Each column needs all of its rows, and the reduction runs over rows first.
    net = Network(alignment=4)
    x = net.normalize(net.add_index(net.filled((32, 32), element), 1), (0,))
    total = net.filled((1, 1), element)
    net.generic([x], total, [dims(2), ["0", "0"]], f"%y = {combiner}", (0, 1))
    whole = 32 * 32 * (1 if element == "i8" else 4)
    assert (predicted(net.module([total])).peaks[1] < whole / 4) == is_sliced


def test_a_result_of_another_size_overwrites_the_rows_already_consumed():
    net = Network(alignment=4)
    x = net.gather(net.argument((1, 32, 16, 3), "i8"), 1)
    y = net.conv(net.same(x, 3, -5), 8, (3, 3), (2, 2), zero=-5)
    source, result = 32 * 16 * 3, 16 * 8 * 8
    assert exact(net.module([net.reduce(net.gather(y, 1), (3,))])).arena < source + result / 2


def three_bottlenecks():
    net = Network(alignment=4)
    x = net.conv(net.argument((1, 24, 24, 3), "i8"), 4)
    for stride in (1, 2, 2):
        x = bottleneck(net, x, 4, stride=stride)
    return net.module([x])


def test_a_limit_spends_only_the_recomputation_that_it_needs():
    network = three_bottlenecks()
    once, lowest = predicted(network), predicted(network, recompute=3.0)
    between = predicted(network, recompute=3.0, limit=((once.peaks[1] + lowest.peaks[1]) // 2,))
    assert lowest.peaks[1] < once.peaks[1] / 2
    assert 1 == once.factor < between.factor < lowest.factor
    assert predicted(network, recompute=3.0, limit=(once.peaks[1],)).factor == 1


def test_an_op_with_an_assertion_is_never_repeated():
    def factor(check):
        net = Network(alignment=4)
        wide = check(net, net.conv(net.argument((1, 24, 24, 2)), 16))
        return predicted(
            net.module([net.reduce(net.depthwise(wide), (1, 2))]), recompute=9.0
        ).factor

    assert factor(lambda net, x: net.add(x, x)) > 1
    assert factor(Network.checked) == 1
