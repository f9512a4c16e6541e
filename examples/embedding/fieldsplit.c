/* A program that is written for PCFIELDSPLIT. The KSP plugin takes over its index sets, whether
   they are given before KSPSetFromOptions() or, with -split_last, after it. Build it like unchanged.c.

     mpiexec -n 2 ./fieldsplit -options_file saddlekit.opts
*/
#include "stokes.h"

static PetscErrorCode SetFields(KSP ksp, Mat K)
{
  PC       pc;
  IS       velocity, pressure;
  PetscInt first, last;

  PetscFunctionBeginUser;
  PetscCall(MatGetOwnershipRange(K, &first, &last));
  PetscCall(ISCreateStride(PETSC_COMM_WORLD, (last - first) / 3, first + 2, 3, &pressure));
  PetscCall(ISComplement(pressure, first, last, &velocity));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PCSetType(pc, PCFIELDSPLIT));
  PetscCall(PCFieldSplitSetType(pc, PC_COMPOSITE_SCHUR));
  PetscCall(PCFieldSplitSetIS(pc, "velocity", velocity));
  PetscCall(PCFieldSplitSetIS(pc, "pressure", pressure));
  PetscCall(ISDestroy(&velocity));
  PetscCall(ISDestroy(&pressure));
  PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char **argv)
{
  Mat       K;
  KSP       ksp;
  PetscBool last;

  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCall(PetscOptionsHasName(NULL, NULL, "-split_last", &last));
  PetscCall(AssembleStokes(48, &K));
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, K, K));
  if (!last) PetscCall(SetFields(ksp, K));
  PetscCall(KSPSetFromOptions(ksp));
  if (last) PetscCall(SetFields(ksp, K));
  PetscCall(SolveForOnes(ksp, K));
  PetscCall(KSPDestroy(&ksp));
  PetscCall(MatDestroy(&K));
  PetscCall(PetscFinalize());
  return 0;
}
