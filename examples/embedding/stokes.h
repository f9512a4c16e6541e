/* The Stokes system that the C examples solve. Nothing here or in them mentions saddlekit. */
#pragma once
#include <petscksp.h>

/* A staggered n × n grid. Cell c holds the unknowns 3c and 3c + 1 (velocity) and 3c + 2 (pressure). */
static PetscErrorCode AssembleStokes(PetscInt n, Mat *K)
{
  const PetscInt stride[2] = {1, n};
  PetscInt       cells = PETSC_DECIDE, total = n * n, first, last;

  PetscFunctionBeginUser;
  PetscCall(PetscSplitOwnership(PETSC_COMM_WORLD, &cells, &total));
  PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, 3 * cells, 3 * cells, 3 * total, 3 * total, 7, NULL, 7, NULL, K));
  PetscCall(MatGetOwnershipRange(*K, &first, &last));
  for (PetscInt c = first / 3; c < last / 3; c++) {
    const PetscInt at[2] = {c % n, c / n}, p = 3 * c + 2;

    for (PetscInt d = 0; d < 2; d++) {
      const PetscInt u = 3 * c + d;

      PetscCall(MatSetValue(*K, u, u, 4, ADD_VALUES));
      for (PetscInt e = 0; e < 2; e++) {
        if (at[e] > 0) PetscCall(MatSetValue(*K, u, u - 3 * stride[e], -1, ADD_VALUES));
        if (at[e] < n - 1) PetscCall(MatSetValue(*K, u, u + 3 * stride[e], -1, ADD_VALUES));
      }
      PetscCall(MatSetValue(*K, u, p, -1, ADD_VALUES));
      PetscCall(MatSetValue(*K, p, u, -1, ADD_VALUES));
      if (at[d] < n - 1) PetscCall(MatSetValue(*K, u, p + 3 * stride[d], 1, ADD_VALUES));
      if (at[d] > 0) PetscCall(MatSetValue(*K, p, u - 3 * stride[d], 1, ADD_VALUES));
    }
    PetscCall(MatSetValue(*K, p, p, 0, ADD_VALUES));
  }
  PetscCall(MatAssemblyBegin(*K, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(*K, MAT_FINAL_ASSEMBLY));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/* Solve for a right-hand side whose solution is all ones, and print the largest error. */
static PetscErrorCode SolveForOnes(KSP ksp, Mat K)
{
  Vec       z, b;
  PetscReal error;

  PetscFunctionBeginUser;
  PetscCall(MatCreateVecs(K, &z, &b));
  PetscCall(MatGetRowSum(K, b));
  PetscCall(KSPSolve(ksp, b, z));
  PetscCall(VecShift(z, -1));
  PetscCall(VecNorm(z, NORM_INFINITY, &error));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "error %.1e\n", (double)error));
  PetscCall(VecDestroy(&z));
  PetscCall(VecDestroy(&b));
  PetscFunctionReturn(PETSC_SUCCESS);
}
