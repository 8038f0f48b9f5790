# A depth camera over a table, with no segmenter. docs/inputs.md says how to add one.
/**:
  ros__parameters:
    input: raw
    cloud: /camera/camera/depth/color/points
    gravity_frame: base_link
    fixed_frame: base_link
    # robot_state_publisher sends 20 transforms a second.
    transform_wait_ms: 60.0
    # Round the table, so that the floor and the walls are not searched.
    workspace_frame: base_link
    workspace_min: [-1.2, -1.2, -0.2]
    workspace_max: [1.2, 1.2, 1.2]
    cluster_gap: 0.015
    support_clearance: 0.01
    min_points: 100
    max_size: 0.7
    budget_ms: 300.0
