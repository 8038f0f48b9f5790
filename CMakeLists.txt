cmake_minimum_required(VERSION 3.21)
project(pointmac_ros)

set(message_packages builtin_interfaces geometry_msgs sensor_msgs std_msgs)
foreach(package ament_cmake rosidl_default_generators ${message_packages})
  find_package(${package} REQUIRED)
endforeach()

# ROS from wheels names include folders of the machine that built it, which CMake rejects.
get_directory_property(imported IMPORTED_TARGETS)
foreach(target IN LISTS imported)
  get_property(folders TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
  foreach(folder IN LISTS folders)
    if(IS_ABSOLUTE "${folder}" AND NOT EXISTS "${folder}")
      list(REMOVE_ITEM folders "${folder}")
      set_property(TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${folders}")
    endif()
  endforeach()
endforeach()

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/CompletedObject.msg
  msg/CompletedObjects.msg
  msg/Grasp.msg
  msg/GuessedObjects.msg
  msg/RecognisedPart.msg
  msg/RecognisedParts.msg
  srv/Complete.srv
  srv/FindGrasps.srv
  srv/RemoveObjects.srv
  DEPENDENCIES ${message_packages})

# Not ament_python_install_package: the message generator has already claimed that name.
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}"
  PATTERN __pycache__ EXCLUDE)
install(DIRECTORY msg/ DESTINATION "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}/definitions")
install(DIRECTORY config examples launch DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)
install(PROGRAMS scripts/pointmac DESTINATION lib/${PROJECT_NAME} RENAME completion_node)
install(PROGRAMS scripts/pointmac DESTINATION bin)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
