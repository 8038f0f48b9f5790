# An object that is a known part.

uint32 id               # That of its CompletedObject.
string name             # Its file's, less the suffix.
geometry_msgs/Pose pose # Of the file's own coordinates, in metres.
float32 score           # From 0.5 to 1.
