! An ordinary Fortran program: a chain of springs, with every tenth pair of nodes tied together.
!
!   gfortran unchanged.F90 -o unchanged -ffree-line-length-none -I$CONDA_PREFIX/include \
!     -L$CONDA_PREFIX/lib -Wl,-rpath,$CONDA_PREFIX/lib -lpetsc -lmpi_mpifh
!   mpiexec -n 2 ./unchanged -options_file saddlekit.opts
#include <petsc/finclude/petscksp.h>
program unchanged
  use petscksp
  implicit none
  PetscInt, parameter :: n = 200, m = n/10
  PetscScalar, parameter :: one = 1
  Mat :: K
  Vec :: z, b
  KSP :: solver
  PetscInt :: i, first, last
  PetscReal :: error
  PetscErrorCode :: ierr

  PetscCallA(PetscInitialize(ierr))
  PetscCallA(MatCreate(PETSC_COMM_WORLD, K, ierr))
  PetscCallA(MatSetSizes(K, PETSC_DECIDE, PETSC_DECIDE, n + m, n + m, ierr))
  PetscCallA(MatSetUp(K, ierr))
  PetscCallA(MatGetOwnershipRange(K, first, last, ierr))
  do i = first, last - 1
    if (i < n) then
      PetscCallA(MatSetValue(K, i, i, 2*one, ADD_VALUES, ierr))
      if (i > 0) call couple(i, i - 1, -one)
    else
      call couple(i, 10*(i - n), one)
      call couple(i, 10*(i - n) + 5, -one)
    end if
  end do
  PetscCallA(MatAssemblyBegin(K, MAT_FINAL_ASSEMBLY, ierr))
  PetscCallA(MatAssemblyEnd(K, MAT_FINAL_ASSEMBLY, ierr))
  PetscCallA(MatCreateVecs(K, z, b, ierr))
  PetscCallA(MatGetRowSum(K, b, ierr)) ! so that the solution is all ones

  PetscCallA(KSPCreate(PETSC_COMM_WORLD, solver, ierr))
  PetscCallA(KSPSetOperators(solver, K, K, ierr))
  PetscCallA(KSPSetFromOptions(solver, ierr))
  PetscCallA(KSPSolve(solver, b, z, ierr))

  PetscCallA(VecShift(z, -one, ierr))
  PetscCallA(VecNorm(z, NORM_INFINITY, error, ierr))
  if (first == 0) print '(a, es8.1)', 'error ', error
  PetscCallA(KSPDestroy(solver, ierr))
  PetscCallA(VecDestroy(z, ierr))
  PetscCallA(VecDestroy(b, ierr))
  PetscCallA(MatDestroy(K, ierr))
  PetscCallA(PetscFinalize(ierr))

contains

  subroutine couple(row, column, entry)
    PetscInt, intent(in) :: row, column
    PetscScalar, intent(in) :: entry
    PetscCallA(MatSetValue(K, row, column, entry, ADD_VALUES, ierr))
    PetscCallA(MatSetValue(K, column, row, entry, ADD_VALUES, ierr))
  end subroutine couple

end program unchanged
