# The known parts among one frame's objects.

std_msgs/Header header  # The input's stamp and frame.
RecognisedPart[] parts
