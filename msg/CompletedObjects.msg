# The answer to one frame.

uint8 VALID=0   # `objects` is what the frame held; none means that nothing was seen.
uint8 STALE=1   # Input has stopped, so nothing is known about the scene.
uint8 FAILED=2  # The frame could not be processed, so nothing is known about the scene.

std_msgs/Header header  # The input's stamp and frame.
uint8 state
string detail           # Why the frame is not valid.
builtin_interfaces/Duration processing_time  # From the frame's arrival until its objects were ready.
CompletedObject[] objects
