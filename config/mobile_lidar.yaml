# A spinning LiDAR on a mobile base, with no segmenter. The cloud must be in the LiDAR's own frame;
# if it is not, set sensor_frame.
/**:
  ros__parameters:
    input: raw
    cloud: /points
    gravity_frame: base_link
    fixed_frame: odom
    # The ground is taken to be one plane, which it is only nearby.
    workspace_frame: base_link
    workspace_min: [-20.0, -20.0, -1.0]
    workspace_max: [20.0, 20.0, 3.0]
    cluster_gap: 0.5
    support_clearance: 0.2
    min_points: 20
    max_size: 7.0
    # Most things that a mobile robot passes are seen briefly, or move.
    max_views: 2
    budget_ms: 100.0
