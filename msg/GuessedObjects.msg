# The objects of one frame whose shapes are mostly a guess. A look from another side helps.

std_msgs/Header header  # The input's stamp and frame.
uint32[] ids            # Those of their CompletedObjects.
