# A Nav2 local costmap in which completions expire, beside a raw layer that they never touch.
# Needs spatio_temporal_voxel_layer. Checked against upstream source, not run; see docs/nav2.md.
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
      plugins: ["obstacle_layer", "completion_layer", "inflation_layer"]  # Inflation last, to cover both.

      obstacle_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        observation_sources: raw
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

      completion_layer:
        plugin: "spatio_temporal_voxel_layer/SpatioTemporalVoxelLayer"  # Registered with "/", not "::".
        combination_method: 1  # Maximum. With 0, this layer's free cells would erase the raw layer's marks.
        track_unknown_space: true  # A cell with no completion is not known to be free.
        decay_model: 0  # Linear. The exponential model never reaches zero without a clearing source.
        voxel_decay: 1.0  # Seconds. Marks flicker unless this exceeds the gap between clouds plus one update.
        voxel_size: 0.05  # Coarser than the costmap's resolution would leave gaps between marks.
        observation_sources: completions
        completions:
          topic: /pointmac/points
          data_type: PointCloud2
          # Range is measured from the cloud's frame. If that is not the sensor's, set sensor_frame.
          marking: true
          clearing: false  # Inferred points prove no free space.
          clear_after_reading: true  # Otherwise the last cloud renews its marks for ever if the node dies.
          filter: passthrough  # The height limits apply only when there is a filter.
          min_obstacle_height: 0.1
          max_obstacle_height: 2.0
          obstacle_range: 4.5  # This layer's name for obstacle_max_range.

      inflation_layer:
        plugin: "nav2_costmap_2d::InflationLayer"
        inflation_radius: 0.55
        cost_scaling_factor: 3.0
