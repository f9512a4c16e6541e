"""Constrained minimisation as inference: a Gaussian belief, and a minimiser that returns one."""

from saddlekit.optimize.descent import Status
from saddlekit.optimize.driver import minimize
from saddlekit.optimize.gaussian import Covariance, Gaussian, Trace
from saddlekit.optimize.problem import LinearEquality

__all__ = ["Covariance", "Gaussian", "LinearEquality", "Status", "Trace", "minimize"]
