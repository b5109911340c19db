/*
 * Planning has two steps. Hooks add ordinary join, aggregate and window paths with their cost in
 * batch mode. Then the nodes of the finished plan are replaced by batch nodes wherever their input
 * allows it. Every plan is correct with or without the second step.
 */
#ifndef YZ_PLANNER_HOOKS_H
#define YZ_PLANNER_HOOKS_H

#include "postgres.h"

typedef enum YzDebugVector {
    YZ_DEBUG_VECTOR_OFF,
    YZ_DEBUG_VECTOR_REQUIRE
} YzDebugVector;

/* The settings yezzey.enable_vector and yezzey.debug_vector, which is a YzDebugVector. */
extern bool yz_enable_vector;
extern int yz_debug_vector;

/* Defines the planner's settings, installs its hooks and registers the batch nodes. */
void yz_exec_init(void);

#endif
