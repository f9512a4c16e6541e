"""The PETSc plugins.

-ksp_type python -ksp_python_type saddlekit.petsc.KSP
-pc_type python -pc_python_type saddlekit.petsc.AugmentedPC
"""

from saddlekit.petsc.ksp import KSP
from saddlekit.petsc.pc import PC, AugmentedPC, NullSpacePC, SchurPC

__all__ = ["KSP", "PC", "AugmentedPC", "NullSpacePC", "SchurPC"]
