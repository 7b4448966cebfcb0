---@meta _
-- The runtime's module tree, for lua-language-server.

---@class tide.core
---@field module tide.core.Module

---@class tide.core.Module
---@field new fun(class_name: string, fields: table, metatable: table): any
---@field is_module fun(value: any): boolean
---@field fields fun(module: any): table<any, any> members and plain fields alike
---@field names fun(module: any): string[] of its own members in order, empty slots included
---@field kind_of fun(module: any, name: string): tide.nn.MemberKind?, boolean? the kind, and whether it is transient
---@field kind_at fun(module: any, path: string): tide.nn.MemberKind
---@field assign fun(module: any, name: string, value: any)
---@field register fun(module: any, name: string, value: any, kind: tide.nn.MemberKind?, is_transient?: boolean)
---@field set_training fun(module: any, is_training: boolean)
---@field walk fun(module: any, kind: string, recurse: boolean, distinct: boolean, paths?: boolean): any[], string[]
