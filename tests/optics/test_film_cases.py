"""Stacks that break other transfer-matrix codes. film_cases.json holds R and T from the tmm package."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from diagcfm import optics
from diagcfm.errors import InputError
from diagcfm.reference import film as reference

CASES = {case["name"]: case for case in json.loads(Path(__file__).with_name("film_cases.json").read_text())}


def arguments(name, **changes):
    case = CASES[name] | changes
    ambient, *index, substrate = (complex(*pair) for pair in case["n"])
    options = {key: case[key] for key in ("angle_deg", "polarization")}
    stack = np.array(case["thickness_nm"], float), np.array(index, complex), np.array([case["wavelength_nm"]])
    return stack, options | {"ambient": ambient, "substrate": substrate}


def solved(name, **changes):
    stack, options = arguments(name, **changes)
    return tuple(part.item() for part in optics.spectrum(*stack, **options))


def gradients(thickness, *rest, dtype=torch.float64, **options):
    """R, T, dR and dT at one wavelength, through autograd."""
    tensor = torch.tensor(thickness, dtype=dtype, requires_grad=True)
    values = optics.spectrum(tensor, *rest, **options)
    slopes = [torch.autograd.grad(part.sum(), tensor, retain_graph=True)[0].numpy() for part in values]
    return values[0].item(), values[1].item(), *slopes


@pytest.mark.parametrize("name", CASES)
def test_stored_cases(name):
    stack, options = arguments(name)
    by_reference = reference.spectrum(*map(torch.tensor, stack), **options)
    for r, t in (solved(name), map(float, by_reference)):
        for value, stored in ((r, CASES[name]["R"]), (t, CASES[name]["T"])):
            assert value == pytest.approx(stored, rel=1e-10, abs=1e-13)
    assert optics.reflectance(*stack, **options).item() == pytest.approx(CASES[name]["R"], abs=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_stored_cases_in_float32(name):
    (thickness, *rest), options = arguments(name)
    r, t = optics.spectrum(thickness.astype(np.float32), *rest, **options)
    assert r.dtype == t.dtype == np.float32
    # A phase of 1600 radians, and the peak of a cavity with a finesse of 1000, magnify the rounding.
    tolerance = 1e-3 if name in ("thick_transparent_100um", "fabry_perot_peak") else 5e-6
    assert_allclose([r.item(), t.item()], [CASES[name]["R"], CASES[name]["T"]], atol=tolerance, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("name", "metal"), [("opaque_metal_10um", 0), ("opaque_metal_1mm", 1)])
def test_opaque_metal_hides_what_is_under_it(name, metal, dtype):
    (thickness, index, wavelength), options = arguments(name)
    r, t, dr, dt = gradients(thickness, index, wavelength, dtype=dtype, **options)
    on_bulk = options | {"substrate": index[metal]}
    bulk, bulk_slopes = optics.reflectance_jacobian(thickness[:metal], index[:metal], wavelength, **on_bulk)
    tolerance = 10 * torch.finfo(dtype).eps
    assert r == pytest.approx(bulk.item(), abs=tolerance)
    assert 0 <= t < 1e-25
    assert_allclose(dr[:metal], bulk_slopes[0], atol=tolerance)
    assert_allclose(np.r_[dr[metal:], dt], 0, atol=1e-25)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_wide_evanescent_gap_reflects_everything(dtype):
    r, t, dr, dt = gradients([1e6], [1.0], [640], ambient=1.55, substrate=1.55, angle_deg=52, dtype=dtype)
    assert (r, t) == (pytest.approx(1, abs=4 * torch.finfo(dtype).eps), 0)
    assert dr == dt == 0


@pytest.mark.parametrize("polarization", ["s", "p"])
def test_total_reflection_and_no_interface(polarization):
    bare = {"ambient": 1.5, "polarization": polarization}
    r, t = optics.spectrum([], [], [600], substrate=1, angle_deg=60, **bare)
    assert (r, t) == (pytest.approx(1, abs=1e-15), 0)
    r, t = optics.spectrum([], [], [600], substrate=1.5, angle_deg=80, **bare)
    assert_allclose([r, t], [[0], [1]], atol=1e-15)


def test_surface_plasmon_scan():
    (thickness, index, wavelength), options = arguments("surface_plasmon_dip")
    angles = np.linspace(40, 50, 101)
    r, t = optics.spectrum(thickness, index, wavelength.repeat(101), **options | {"angle_deg": angles})
    assert angles[r.argmin()] == pytest.approx(43.8)
    assert (r.min(), t[r.argmin()]) == (pytest.approx(0.00414, abs=5e-6), 0)
    assert_allclose(r, [solved("surface_plasmon_dip", angle_deg=angle)[0] for angle in angles], atol=1e-15)


@pytest.mark.parametrize("k", [2e-9, 1e-15, 1e-300, 0.0, -0.0])
def test_a_faintly_absorbing_substrate_is_continuous(k):
    r = optics.reflectance([120], [2.2], [900], substrate=complex(1.5, k))
    assert r.item() == pytest.approx(0.264369780226, abs=1e-12 if k == 2e-9 else 1e-9)


def test_an_absorber_transmits_equally_from_both_sides():
    (r_front, t_front), (r_back, t_back) = solved("absorber_from_front"), solved("absorber_from_back")
    assert t_front == pytest.approx(t_back, abs=1e-14)
    assert abs(r_front - r_back) > 0.05
    assert max(r_front, r_back) + t_front < 0.9


def test_an_absorbing_ambient_is_refused():
    with pytest.raises(InputError, match=r"incidence medium.*must be lossless"):
        optics.spectrum([100], [2], [600], ambient=1.5 + 0.01j, angle_deg=30)


def test_gain_is_refused():
    with pytest.raises(InputError, match=r"layer 1 .*2-0\.1i.*k > 0 absorbs"):
        optics.spectrum([100, 100], [1.5, 2 - 0.1j], [600])


def test_a_deep_mirror_keeps_the_digits_of_its_transmittance():
    stored = CASES["bragg_mirror_40_layers"]["T"]
    assert solved("bragg_mirror_40_layers")[1] == pytest.approx(stored, rel=1e-9, abs=0)
    (thickness, *rest), options = arguments("bragg_mirror_40_layers")
    assert optics.spectrum(thickness.astype(np.float32), *rest, **options)[1] == pytest.approx(
        stored, rel=1e-4, abs=0
    )


@pytest.mark.parametrize("thickness", [[], [130.0], [1e5], [130.0, 75.0]])
def test_fresnel_and_airy_formulas(thickness):
    index, wavelength = [1.47, 2.1 + 0.1j][: len(thickness)], 547.3
    q = np.sqrt(np.array([1, *index, 1.52]) ** 2 - np.sin(np.radians(20)) ** 2 + 0j)
    fresnel = (q[:-1] - q[1:]) / (q[:-1] + q[1:])
    r = fresnel[-1]
    for layer in reversed(range(len(thickness))):
        r *= np.exp(4j * np.pi * q[layer + 1] * thickness[layer] / wavelength)
        r = (fresnel[layer] + r) / (1 + fresnel[layer] * r)
    assert_allclose(
        optics.reflectance(thickness, index, [wavelength], substrate=1.52, angle_deg=20),
        abs(r) ** 2,
        atol=1e-12,
        rtol=0,
    )


def test_a_layer_of_no_thickness():
    (thickness, index, wavelength), options = arguments("zero_thickness_layer")
    r, slopes = optics.reflectance_jacobian(thickness, index, wavelength, **options)
    assert_allclose(r, optics.reflectance(thickness[::2], index[::2], wavelength, **options), rtol=1e-14)
    one_sided = (solved("zero_thickness_layer", thickness_nm=[75, 1e-6, 110])[0] - r) / 1e-6
    assert_allclose(slopes[:, 1], one_sided, rtol=1e-5)
    with pytest.raises(InputError, match=r"thickness_nm\[1\] is -1"):
        solved("zero_thickness_layer", thickness_nm=[75, -1, 110])


@pytest.mark.parametrize("offset", [0, 1e-14, -1e-14, 1e-9, -1e-9])
def test_a_layer_at_its_critical_angle(offset):
    angle = np.degrees(np.arcsin(1 / 1.5)) + offset
    r, t, dr, dt = gradients([200.0], [1], [600], ambient=1.5, substrate=1.5, angle_deg=angle)
    assert_allclose([r, t], [0.578197606059, 0.421802393941], atol=1e-12 + abs(offset), rtol=0)
    # There R = x^2 / (1 + x^2), with x proportional to the thickness.
    assert_allclose([dr, -dt], 2 * r * t / 200, rtol=1e-8)


def test_grazing_incidence_is_continuous_up_to_90_degrees():
    t = np.array([solved("grazing_incidence", angle_deg=90 - gap)[1] for gap in (1e-4, 1e-6, 1e-8, 0)])
    assert_allclose(t[:2] / t[1:3], 100, rtol=1e-4)
    assert 0 <= t[-1] < 1e-15


def test_axes_are_never_guessed_from_their_lengths():
    thickness, index, wavelength = [90.0, 60.0, 120.0], np.array([1.4, 2.3, 1.7]), [450.0, 550.0, 650.0]
    one_by_one = np.concatenate([optics.reflectance(thickness, index, [each]) for each in wavelength])
    assert one_by_one.shape == (3,)
    assert_allclose(optics.reflectance(thickness, index, wavelength), one_by_one, rtol=1e-14)
    assert_allclose(
        optics.reflectance(thickness, np.tile(index[:, None], 3), wavelength), one_by_one, rtol=1e-14
    )


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
@pytest.mark.parametrize("stacks", [(), (1,), (0,), (2, 1, 3)])
@pytest.mark.parametrize(("layers", "columns"), [(0, 1), (1, 1), (3, 3)])
def test_shapes(convert, stacks, layers, columns):
    stack = convert(np.full((*stacks, layers), 50.0)), np.full(layers, 2.0), np.full(columns, 500.0)
    r, slopes = optics.reflectance_jacobian(*stack)
    assert (
        r.shape == optics.reflectance(*stack).shape == optics.spectrum(*stack)[1].shape == (*stacks, columns)
    )
    assert slopes.shape == (*stacks, columns, layers)
