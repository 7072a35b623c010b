# As much of `typing` as the stubs and the prelude use. mypy knows most of these names by heart.

Any = object()
Callable = 0
Generic = 0
Literal = 0
Never = 0
NotRequired = 0
Protocol = 0
TypeAlias = 0
TypedDict = 0
TypeVar = 0
Union = 0
overload = 0

T_co = TypeVar("T_co", covariant=True)
K = TypeVar("K")
U = TypeVar("U")

class Iterable(Generic[T_co]): ...
class Iterator(Iterable[T_co]): ...
class Sequence(Iterable[T_co]): ...
class Mapping(Iterable[K], Generic[K, T_co]): ...
class Awaitable(Generic[T_co]): ...
class Coroutine(Awaitable[T_co], Generic[K, U, T_co]): ...
class _TypedDict(Mapping[str, object]): ...
