"""A base class for immutable objects, whose cached properties stay valid."""

from typing import Any, ClassVar, Self


class Immutable:
    """Attributes are set once. A copy is the object itself, so `sklearn.clone` keeps its caches."""

    # Cached properties that are left out of a pickle, because they are large or native.
    _transient_attributes: ClassVar[tuple[str, ...]] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(type(self), name) or hasattr(self, name):
            raise AttributeError(
                f"cannot set {name}: a {type(self).__name__} is immutable; make a new one"
            )
        super().__setattr__(name, value)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in self._transient_attributes
        }
