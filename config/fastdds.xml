<?xml version="1.0" encoding="UTF-8"?>
<!-- Shared memory that holds whole clouds. Fast DDS's default, 512 kB, loses parts of a larger
     message and has to send them again. It counts at the sender: see docs/speed.md. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>whole_clouds</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="pointmac" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>whole_clouds</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
