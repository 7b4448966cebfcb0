/* The module tide.command: what the REPL and tide train need from C. Only the tide command has it, because it
 * takes over the process's terminal and signals. lua/types/command.lua documents the functions. */
#pragma once

#include <lauxlib.h>

int luaopen_tide_command(lua_State *L);

extern const luaL_Reg tide_editor_functions[];
extern const luaL_Reg tide_interrupt_functions[];
extern const luaL_Reg tide_stop_request_functions[];
