# The defaults. Copy this file and pass it as params_file.
/**:
  ros__parameters:
    # A checkpoint file. Empty: the shipped weights.
    checkpoint: ""
    # auto, cpu, cuda or cuda:N.
    device: "auto"
    # CPU threads for the network. 0: one for each core.
    threads: 2
    # The most adaptation steps for an object. -1: the checkpoint's default.
    steps: -1
    # The time from a frame's arrival to its answer. 0: no limit.
    budget_ms: 100.0
    # Of the input. Clouds over about 0.5 MB need reliable.
    reliability: "best_effort"
    # A frame whose z axis is up, such as base_link. Empty: up is unknown.
    gravity_frame: ""
    # The frame at the sensor. Empty: the origin of the cloud's frame.
    sensor_frame: ""
    # Labels that are not objects. The support plane is found among their points.
    ignore_labels: [-1]
    # A cluster with fewer points passes through as measured.
    min_points: 10
    # A longer cluster, in metres, passes through as measured.
    max_size: 15.0
    # An object's measured points are thinned evenly past this count.
    measured_points: 4096
    # Samples of an object's predicted surface; those in gaps become inferred points.
    surface_points: 2048
    # Sample more densely until an object has this many, unless it was seen from all sides.
    min_inferred_points: 0
    # Configure and activate at start-up, with no lifecycle manager.
    autostart: true
