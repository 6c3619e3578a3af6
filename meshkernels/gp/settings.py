"""What the user specified of a model."""

from dataclasses import dataclass
from typing import Literal

from meshkernels.kernels.base import Kernel
from meshkernels.kernels.hyperparameters import HyperparameterSpec

type EngineName = Literal["auto", "dense", "woodbury", "iterative"]
type LikelihoodName = Literal["auto", "gaussian", "student_t"]
type TransformName = Literal["auto", "log", "logit"] | None
type LocalVarianceChoice = Literal["auto"] | bool


@dataclass(frozen=True)
class Settings:
    """The validated arguments of `GaussianProcess`, other than those of the trend."""

    kernel: Kernel
    noise_std: HyperparameterSpec
    engine: EngineName
    likelihood: LikelihoodName
    transform: TransformName
    local_variance: LocalVarianceChoice
    selects_kernel: bool
    """Whether the data may add a second part to `kernel`."""

    @property
    def free_kernel_names(self) -> list[str]:
        """The names of the kernel's hyperparameters that are to be estimated."""
        return [name for name, value in self.kernel.parameters().items() if value is None]
