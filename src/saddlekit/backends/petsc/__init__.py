"""The distributed back end. Importing it imports petsc4py."""

from saddlekit.backends.petsc.backend import PetscBackend

__all__ = ["PetscBackend"]
