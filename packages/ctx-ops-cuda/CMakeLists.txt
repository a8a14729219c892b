cmake_minimum_required(VERSION 3.24)
project(ctx_ops LANGUAGES NONE)
