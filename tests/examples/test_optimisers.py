"""Each host reaches with saddlekit the optimum that it reaches with a solver of its own."""

import re
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples" / "optimisers"
PLUGIN = "-ksp_type python -ksp_python_type saddlekit.petsc.KSP -ksp_rtol 1e-10"
MUMPS = "-ksp_type preonly -pc_type lu -pc_factor_mat_solver_type mumps -mat_mumps_icntl_14 200"


def assert_same_run(output):
    (ours, steps), (own, own_steps) = re.findall(r"objective (\S+) iterations (\d+)", output)
    assert float(ours) == pytest.approx(float(own), rel=1e-7)
    assert 3 < int(steps) <= 1.1 * int(own_steps)


def test_cvxopt(launch):
    pytest.importorskip("cvxopt")
    output = launch([sys.executable, EXAMPLES / "cvxopt_kktsolver.py"]).stdout
    assert output.count("optimal") == 2
    assert_same_run(output)


@pytest.mark.parametrize("ranks", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_tao(launch, ranks):
    command = [sys.executable, EXAMPLES / "tao_pdipm.py", 900]
    output = "".join(launch(command + options.split(), ranks).stdout for options in (PLUGIN, MUMPS))
    assert output.count("reason 3") == 2 and "SNES" not in output
    assert_same_run(output)
