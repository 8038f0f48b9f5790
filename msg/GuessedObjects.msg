# The objects of one frame whose shapes are mostly a guess. Avoid them, or look from another side.

std_msgs/Header header  # The input's stamp and frame.
uint32[] ids            # Those of their CompletedObjects.
