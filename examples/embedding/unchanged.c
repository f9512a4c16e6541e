/* An ordinary PETSc program, which gains saddlekit by options alone:

     cc unchanged.c -o unchanged -I$CONDA_PREFIX/include -L$CONDA_PREFIX/lib -Wl,-rpath,$CONDA_PREFIX/lib -lpetsc -lmpi
     mpiexec -n 2 ./unchanged -python -ksp_type python -ksp_python_type saddlekit.petsc.KSP
     mpiexec -n 2 ./unchanged -options_file saddlekit.opts
*/
#include "stokes.h"

int main(int argc, char **argv)
{
  Mat K;
  KSP ksp;

  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCall(AssembleStokes(48, &K));
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, K, K));
  PetscCall(KSPSetFromOptions(ksp));
  PetscCall(SolveForOnes(ksp, K));
  PetscCall(KSPDestroy(&ksp));
  PetscCall(MatDestroy(&K));
  PetscCall(PetscFinalize());
  return 0;
}
