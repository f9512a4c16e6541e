"""What PETSc users expect of any KSP and PC: tolerances, monitors, reuse, failure and clean-up."""

import gc
import sys

import numpy as np
import pytest

pytest.importorskip("petsc4py")
from petsc4py import PETSc

from saddlekit.options import DECLARATIONS
from support.plugins import (
    KSP,
    Calls,
    Why,
    choices,
    engine,
    everywhere,
    flat,
    new_ksp,
    pc_options,
    problem,
    residual,
    solved,
    viewed,
)

SELFP = " -saddle_method schur -saddle_schur selfp -saddle_lag 0"
NUMERIC = ("MatLUFactorNum", "MatCholFctrNum")
SYMBOLIC = ("MatLUFactorSym", "MatCholFctrSym")


@pytest.fixture
def system():
    return problem().to_petsc()


@pytest.fixture
def ksp(petsc_options, system):
    """The KSP plugin, with a method that takes many steps."""
    petsc_options(KSP + SELFP)
    return new_ksp(system[0])


@pytest.fixture(params=[KSP, pc_options("PC")], ids=["ksp", "pc"])
def either(request, petsc_options, system):
    petsc_options(request.param + SELFP)
    return new_ksp(system[0])


def change(K, factor=1.3):
    """New values on the same pattern."""
    K.getNestSubMatrix(0, 0).scale(factor)
    K.assemble()


@everywhere
def test_tolerances(ksp, system):
    K, b = system
    ksp.setTolerances(rtol=1e-3)
    z = solved(ksp, b, 1e-3)
    assert (ksp.getConvergedReason(), residual(K, z, b) > 1e-6) == (Why.CONVERGED_RTOL, True)
    assert ksp.getResidualNorm() == pytest.approx(residual(K, z, b) * b.norm())

    ksp.setTolerances(rtol=1e-30, atol=1e-5)
    solved(ksp, b, 1e-5 / b.norm())
    assert ksp.getConvergedReason() == Why.CONVERGED_ATOL

    for limit in (3, 0):
        ksp.setTolerances(max_it=limit)
        ksp.solve(b, z)
        assert (ksp.getConvergedReason(), ksp.getIterationNumber()) == (Why.DIVERGED_MAX_IT, limit)
        assert ksp.getResidualNorm() == pytest.approx(residual(K, z, b) * b.norm())


@everywhere
def test_a_nonzero_guess_is_used_only_on_request(ksp, system):
    b = system[1]
    z, steps = solved(ksp, b), ksp.getIterationNumber()
    ksp.solve(b, z)
    assert ksp.getIterationNumber() == steps
    ksp.setInitialGuessNonzero(True)
    ksp.solve(b, z)
    assert ksp.getIterationNumber() == 0 < ksp.getConvergedReason()
    z.scale(1 + 1e-6)
    ksp.solve(b, z)
    assert 0 < ksp.getIterationNumber() < steps


@everywhere
def test_a_solve_in_place_and_a_zero_right_hand_side(either, system):
    K, b = system
    either.solve(z := b.copy(), z)
    assert residual(K, z, b) < 1e-9
    either.solve(0 * b, z)
    assert z.norm() == 0 < either.getConvergedReason()


@everywhere
def test_monitors_and_history_see_every_step(ksp, system):
    K, b = system
    seen = []
    ksp.setMonitor(lambda ksp, k, norm: seen.append((k, norm, ksp.buildResidual().norm())))
    ksp.setConvergenceHistory()
    z = solved(ksp, b)
    steps, norms, true = np.transpose(seen)
    assert list(steps) == list(range(ksp.getIterationNumber() + 1))
    assert list(norms) == list(ksp.getConvergenceHistory())
    assert norms[[0, -1]] == pytest.approx([b.norm(), residual(K, z, b) * b.norm()], rel=1e-3)
    assert true[-2] < 1e-8 * b.norm()  # the iterate is current while the solve runs
    assert (ksp.buildSolution() - z).norm() == 0


@everywhere
def test_the_view_gives_every_choice_with_its_reason(petsc_options, system, shared_path):
    petsc_options(KSP + " -saddle_nu 0.5")
    ksp = new_ksp(system[0])
    assert "saddlekit.petsc.KSP" in viewed(ksp, shared_path)
    solved(ksp, system[1])
    text, result = viewed(ksp, shared_path), ksp.getPythonContext().result
    assert {"split", "method", "gamma", "inner solver h"} <= {c.name for c in result.choices}
    assert all(
        line in text for c in [result.message, *result.choices] for line in str(c).splitlines()
    )
    assert "KSP Object: (saddle_h_)" in text


@everywhere
def test_set_up_happens_once_and_in_ksp_set_up(either, system):
    calls = Calls(*NUMERIC)
    either.setUp()
    assert calls() == 2
    for _ in range(2):
        solved(either, system[1])
        either.setOperators(system[0])
    assert calls() == 2


@everywhere
@pytest.mark.parametrize("method", ["schur", "direct"])
def test_new_values_reuse_the_symbolic_phase(either, petsc_options, system, method):
    K, b = system
    petsc_options(f"-saddle_method {method}")
    solved(either, b)
    symbolic, numeric = Calls(*SYMBOLIC), Calls(*NUMERIC)
    change(K)
    solved(either, b)
    assert symbolic() == 0 < numeric()


@everywhere
def test_reuse_keeps_the_set_up_yet_solves_the_new_system(either, system):
    K, b = system
    solved(either, b)
    calls = Calls(*NUMERIC)
    either.getPC().setReusePreconditioner(True)
    change(K)
    solved(either, b)
    assert calls() == 0
    either.getPC().setReusePreconditioner(False)
    solved(either, b)
    assert calls() == 2


@everywhere
def test_changes_of_which_petsc_tells_no_pc(either, system):
    K, b = system
    solved(either, b)
    K.getNestSubMatrix(0, 0).scale(1.3)  # without assembling the nest
    solved(either, b)
    Amat = flat(K)
    either.setOperators(Amat, flat(K))
    solved(either, b)
    Amat.scale(2.0)
    solved(either, b)


@everywhere
def test_a_new_pattern_and_a_new_size(either, system):
    K, b = system
    solved(either, b)
    stabilised = flat(K)
    stabilised.setOption(PETSc.Mat.Option.NEW_NONZERO_ALLOCATION_ERR, False)
    stabilised.shift(-1e-3)
    either.setOperators(stabilised)
    solved(either, b)

    K, b = problem(size=100).to_petsc()
    either.reset()
    either.setOperators(K)
    solved(either, b)


@everywhere
def test_options_read_again_take_effect(either, petsc_options, system):
    solved(either, system[1])
    for option, name in [("-saddle_fact_type lower", "lower"), ("-saddle_h_pc_type gamg", "gamg")]:
        petsc_options(option)
        either.setFromOptions()
        solved(either, system[1])
        assert name in [choice.value for choice in choices(either).values()]


@everywhere
def test_the_same_options_read_again_cost_no_set_up(ksp, system):
    solved(ksp, system[1])
    calls = Calls(*NUMERIC)
    ksp.setFromOptions()
    solved(ksp, system[1])
    assert calls() == 0


@everywhere
def test_the_ksp_type_may_change_and_change_back(ksp, petsc_options, system):
    for kind in ("python", "gmres", "python"):
        petsc_options(f"-ksp_type {kind}")
        ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
        ksp.setFromOptions()
        solved(ksp, system[1])


@everywhere
def test_options_outlast_their_deletion_and_the_database_is_unchanged(
    either, petsc_options, system
):
    database = PETSc.Options()
    petsc_options("-saddle_h_pc_type gamg")
    either.setFromOptions()
    del database["saddle_h_pc_type"], database["saddle_method"]
    before = database.getAll()
    solved(either, system[1])
    assert choices(either)["inner solver h"].value == "gamg"
    assert database.getAll() == before


@everywhere
@pytest.mark.parametrize("fault", ["matrix", "option", "inner option"])
def test_failure_is_collective_explained_and_passing(either, petsc_options, system, capfd, fault):
    nested, b = system
    either.setOperators(K := flat(nested))
    if fault == "matrix":
        if K.comm.rank == K.comm.size - 1:
            K[K.owner_range[0], K.owner_range[0]] = np.nan
        K.assemble()
    else:
        petsc_options(
            "-saddle_fact_type sideways" if fault == "option" else "-saddle_h_pc_type nil"
        )
    either.solve(b, b.duplicate())
    assert either.getConvergedReason() == Why.DIVERGED_PCSETUP_FAILED
    cause = {"matrix": "is nan", "option": "sideways", "inner option": "-saddle_h_"}[fault]
    assert cause in either.getPC().getPythonContext().error
    assert capfd.readouterr().err.count(cause) == (K.comm.rank == 0)

    if fault == "matrix":
        either.setOperators(nested)
    else:
        petsc_options("-saddle_fact_type upper -saddle_h_pc_type gamg")
        either.setFromOptions()
    solved(either, b)


@everywhere
def test_a_right_hand_side_without_a_solution_fails_alone(either, system):
    nested, b = system
    either.setOperators(K := flat(nested))
    K.zeroRowsColumns([K.size[0] - 1] if K.comm.rank == 0 else [], diag=0.0)
    either.solve(b, b.duplicate())
    assert either.getConvergedReason() < 0
    solved(either, K @ b)


@everywhere
def test_error_if_not_converged(petsc_options, system):
    petsc_options(f"{KSP} {SELFP} -ksp_max_it 2 -ksp_error_if_not_converged")
    with pytest.raises(PETSc.Error) as caught:
        new_ksp(system[0]).solve(system[1], system[1].duplicate())
    assert caught.value.ierr == 91  # PETSC_ERR_NOT_CONVERGED


@everywhere
@pytest.mark.parametrize("options", [KSP, pc_options("AugmentedPC")], ids=["ksp", "pc"])
@pytest.mark.parametrize("ending", ["destroyed", "dropped"])
def test_nothing_is_left_after_many_rounds(petsc_options, system, options, ending):
    petsc_options(f"{options} -saddle_gather false")
    K, b = system
    inner = []
    gc.disable()  # the memory must come back without the cycle collector
    try:
        for _ in range(5):
            solved(ksp := new_ksp(K), b)
            inner += [i.ksp.getOperators()[0] for i in engine(ksp).active.record.inverses.values()]
            if ending == "destroyed":
                ksp.destroy()
            del ksp
            PETSc.garbage_cleanup()
        assert {mat.getRefCount() for mat in inner} == {1}
        assert K.getRefCount() == 1
    finally:
        gc.enable()


HOST = """
import sys, petsc4py
petsc4py.init(["host", *sys.argv[1:]])
from support.plugins import new_ksp, problem, solved
K, b = problem("stokes_mac").to_petsc()
solved(new_ksp(K), b)
"""


@pytest.mark.parametrize("options", [KSP, pc_options("SchurPC")], ids=["ksp", "pc"])
def test_what_petsc_prints(launch, options):
    flags = "-ksp_monitor -ksp_monitor_true_residual -ksp_converged_reason -ksp_view -log_view"
    words = f"{options} {SELFP} -saddle_s_pc_type jacobi {flags} -help -options_left".split()
    run = launch([sys.executable, "-c", HOST, *words], ranks=2)
    for text in (
        "  0 KSP Residual norm",
        "  1 KSP unpreconditioned resid norm",
        "Linear solve converged due to CONVERGED_RTOL",
        "method: schur (as requested)",
        "SaddleSetUp",
        "-saddle_s_ksp_type",
        "There are no unused options",
    ):
        assert text in run.stdout
    assert all(
        run.stdout.count(f"  -{o.key}: ") == 1 for o in DECLARATIONS.values() if not o.native
    )
    assert not run.stderr
