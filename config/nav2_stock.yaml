# A Nav2 local costmap with stock layers only. Inferred marks stay until a real ray crosses them,
# so prefer nav2_expiring.yaml. Checked against upstream source, not run; see docs/nav2.md.
local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom  # Heights below are in this frame, with the floor at z = 0.
      robot_base_frame: base_link
      robot_radius: 0.22
      update_frequency: 5.0
      publish_frequency: 2.0
      rolling_window: true
      width: 10  # Nav2 takes only integers for the size.
      height: 10
      resolution: 0.05
      plugins: ["obstacle_layer", "inflation_layer"]

      obstacle_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        observation_sources: raw completions  # One layer, because rays clear only their own layer's marks.
        min_obstacle_height: 0.1  # The layer's limit applies to marking only, so the floor still clears.
        max_obstacle_height: 2.0
        raw:
          topic: /points
          data_type: PointCloud2
          marking: true
          clearing: true
          min_obstacle_height: -0.2  # Keep floor returns: they may be the only rays to cross a vacated cell.
          max_obstacle_height: 2.0  # The default, 0.0, drops everything above the floor.
          obstacle_max_range: 4.5
          raytrace_max_range: 5.0  # Beyond the marking range, so that rays reach every new mark.
        completions:
          topic: /pointmac/points
          data_type: PointCloud2
          # Range is measured from the cloud's frame. If that is not the sensor's, set sensor_frame.
          marking: true
          clearing: false  # Inferred points prove no free space.
          observation_persistence: 0.0  # The latest cloud only, so that an empty one stops the marking.
          min_obstacle_height: 0.1
          max_obstacle_height: 2.0
          obstacle_max_range: 4.5  # Within the raw source's raytrace_max_range.

      inflation_layer:
        plugin: "nav2_costmap_2d::InflationLayer"
        inflation_radius: 0.55
        cost_scaling_factor: 3.0
