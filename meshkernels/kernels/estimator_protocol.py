"""scikit-learn's parameter protocol, without its import time."""

import copy
import inspect
from collections import defaultdict
from typing import Any, Self

from meshkernels.errors import InputError


class ParameterMixin:
    """`get_params`, `set_params` and cloning, for an object that is otherwise immutable."""

    def _get_constructor_params(self) -> dict[str, Any]:
        names = inspect.signature(type(self)).parameters
        return {name: getattr(self, name, None) for name in names}

    def _construct(self, params: dict[str, Any]) -> Self:
        return type(self)(**params)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, as scikit-learn's estimators do.

        Parameters
        ----------
        deep : bool
            Whether to include those of nested kernels. The parts of a sum or a product are named
            `k1`, `k2` and so on, as in `k1__nu`.

        Returns
        -------
        dict
            Each argument by name.
        """
        params = self._get_constructor_params()
        for name, value in list(params.items()):
            if deep and hasattr(value, "get_params"):
                params |= {f"{name}__{key}": item for key, item in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change arguments in place, as scikit-learn's estimators do. Fitted models keep a copy.

        Parameters
        ----------
        **params
            New values, under the names that `get_params` gives.

        Returns
        -------
        self
            The same object.

        Raises
        ------
        InputError
            If a name is unknown or a value is invalid. The object is then unchanged.
        """
        arguments = self._get_constructor_params()
        nested_params: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in params.items():
            name, _, nested_key = key.partition("__")
            if name not in arguments:
                raise InputError(f"unknown parameter {name!r}; expected one of {list(arguments)}")
            if nested_key:
                nested_params[name][nested_key] = value
            else:
                arguments[name] = value
        for name, values in nested_params.items():
            arguments[name] = copy.deepcopy(arguments[name]).set_params(**values)
        object.__setattr__(self, "__dict__", vars(self._construct(arguments)))
        return self

    def __sklearn_clone__(self) -> Self:
        """Return a copy that shares all attributes and caches, until `set_params` rebinds them."""
        clone = object.__new__(type(self))
        object.__setattr__(clone, "__dict__", vars(self))
        return clone

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__sklearn_clone__()
