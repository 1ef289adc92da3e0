"""The functions on tensors."""

import seqloom as sl
from tests.core.registry import case

case("softmax", lambda d: sl.softmax(d.x, axis=d.time))
case("concat", lambda d: sl.concat((d.x, d.time), (d.memory, d.other)))
