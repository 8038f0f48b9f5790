# The defaults. Copy this file and pass it as params_file.
/**:
  ros__parameters:
    # What the segmenter sends.
    input: "labels"
    # The topic with segmented points, for the input labels, colours, cluster_clouds, autoware.
    clusters: "clusters"
    # The topic with the whole cloud, for the input boxes, raw.
    cloud: "cloud"
    # The topic with the depth image, for the input depth_mask, depth_yolo.
    depth: "depth"
    # The topic with the instance mask, for the input depth_mask.
    mask: "mask"
    # The topic with the depth's intrinsics, for the input depth_mask, depth_yolo.
    camera_info: "camera_info"
    # The topic with detections, for the input depth_yolo, boxes.
    detections: "detections"
    # QoS reliability of the input subscriptions. auto: reliable if every publisher is.
    reliability: "auto"
    # Maximum difference between the stamps of one frame's messages.
    pairing_ms: 20.0
    # Seconds without a frame until the output goes stale. 0: never.
    input_timeout: 1.0
    # Stretch a mask of another size. Only for registered images.
    resize_masks: false
    # Whether depth and mask are raw, with the distortion in camera_info, or rectified. auto: rectified if the name of the depth topic has rect in it.
    depth_image: "auto"
    # Minimum gap between two clusters, in metres, for the input raw or colours.
    cluster_gap: 0.015
    # Points this close to the table or ground, in metres, belong to it.
    support_clearance: 0.01
    # A frame whose z axis is up, such as base_link. Empty: up is unknown.
    gravity_frame: ""
    # The frame at the sensor. Empty: the origin of the input's frame.
    sensor_frame: ""
    # A frame in which still things stay still, such as odom. Empty: none.
    fixed_frame: ""
    # The longest wait for a frame's transforms. It comes out of the budget.
    transform_wait_ms: 20.0
    # Labels, mask values or 0xRRGGBB colours that are not objects.
    ignore_labels: [-1]
    # The only classes to keep, with commas. Empty: all.
    classes: ""
    # Classes to leave out, with commas.
    ignore_classes: ""
    # Leave out objects that score less.
    min_score: 0.0
    # The frame of the workspace. Empty: the input's.
    workspace_frame: ""
    # The lower corner of the box that objects must lie in.
    workspace_min: [-1000000000.0, -1000000000.0, -1000000000.0]
    # The upper corner of that box.
    workspace_max: [1000000000.0, 1000000000.0, 1000000000.0]
    # Shapes on tf frames whose points are left out, with commas: sphere FRAME RADIUS, box FRAME X Y Z or capsule FRAME FRAME RADIUS, each optionally followed by at X Y Z.
    robot_shapes: ""
    # A checkpoint file. Empty: the shipped weights.
    checkpoint: ""
    # auto, cpu, cuda or cuda:N.
    device: "auto"
    # CPU threads, of which eight at most are used. 0: one for each core.
    threads: 2
    # The most adaptation steps for an object. -1: the checkpoint's number for an object that has a lookalike in the frame, and none for the others, unless the checkpoint was trained without lookalikes.
    steps: -1
    # The time from a frame's arrival to its answer. 0: no limit.
    budget_ms: 100.0
    # Seconds by which a frame may overrun before the node exits, to be restarted. 0: never.
    hang_timeout: 120.0
    # A smaller cluster passes through as measured; raw and colours omit it.
    min_points: 10
    # A longer cluster, in metres, passes through as measured.
    max_size: 15.0
    # An object's measured points are downsampled past this count.
    measured_points: 4096
    # Samples of a predicted surface, densest where it is sure. Those in gaps are kept.
    surface_points: 4096
    # Sample more densely until an object has this many, unless it was seen from all sides.
    min_inferred_points: 0
    # Drop inferred points that the sensor saw through, or that lie inside a neighbour. Turn it off for glass.
    respect_free_space: true
    # Keep ids and shapes across frames. If false, an id is the label.
    tracking: true
    # Seconds for which a hidden object keeps its id.
    track_timeout: 2.0
    # Maximum number of earlier views that a tracked object keeps.
    max_views: 6
    # A folder of known parts, as meshes or clouds. Empty: none.
    parts: ""
    # Of the files in parts: m, cm, mm, in or ft. Empty: metres, and millimetres are caught.
    parts_units: ""
    # Save objects that were seen from all round to the folder parts.
    learn_parts: false
    # Publish ~/detections. Needs vision_msgs.
    publish_detections: false
    # Keep MoveIt's scene up to date. fixed_frame must be its planning frame.
    planning_scene: false
    # The kind of collision shape sent to MoveIt.
    collision_shape: "mesh"
    # Metres round a collision shape, beyond twice its uncertainty.
    collision_padding: 0.005
    # Metres by which a shape must change to be sent again.
    collision_deadband: 0.01
    # Configure and activate at start-up, with no lifecycle manager.
    autostart: true
