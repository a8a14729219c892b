cmake_minimum_required(VERSION 3.24)
project(ctx_ops LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

# CUDA is built when nvcc is found. CTX_CUDA=0 skips it and CTX_CUDA=1 demands it. CUDAARCHS chooses the targets.
if(NOT "$ENV{CTX_CUDA}" STREQUAL "0")
  if(NOT CMAKE_CUDA_ARCHITECTURES AND "$ENV{CUDAARCHS}" STREQUAL "")
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90) # machine code for each, and PTX for whatever comes later
  endif()
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    enable_language(CUDA)
  elseif("$ENV{CTX_CUDA}" STREQUAL "1")
    message(FATAL_ERROR "CTX_CUDA=1, but there is no nvcc. Put it on PATH or name it in CUDACXX.")
  endif()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)

pybind11_add_module(_native NO_EXTRAS csrc/binding.cpp)
install(TARGETS _native LIBRARY DESTINATION ctx_ops)

# The CPU kernels are one file, compiled once for each instruction set.
function(add_cpu_kernels isa)
  add_library(${isa} OBJECT csrc/cpu/entry.cpp)
  target_compile_definitions(${isa} PRIVATE CTX_BACKEND=${isa})
  target_compile_options(${isa} PRIVATE -Wall -ffp-contract=fast -fno-math-errno -fno-trapping-math ${ARGN})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU) # keep structs of several vectors in registers
    target_compile_options(${isa} PRIVATE --param=sra-max-scalarization-size-Ospeed=8192)
  endif()
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${isa} PUBLIC OpenMP::OpenMP_CXX)
  endif()
  target_link_libraries(_native PRIVATE ${isa})
endfunction()

add_cpu_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_kernels(avx2 -march=x86-64-v3)
  add_cpu_kernels(avx512 -march=x86-64-v4)
  target_compile_definitions(_native PRIVATE CTX_X86)
endif()

if(CMAKE_CUDA_COMPILER_LOADED)
  file(GLOB cuda_sources CONFIGURE_DEPENDS csrc/cuda/*.cu)
  target_sources(_native PRIVATE ${cuda_sources})
  target_compile_definitions(_native PRIVATE CTX_CUDA)
  target_compile_options(_native PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--use_fast_math -Xptxas=--warn-on-spills>)
  set_target_properties(_native PROPERTIES CUDA_RUNTIME_LIBRARY Static)
endif()
