package config

// The names in a filter's `events` that stand for several events.
const (
	EventsAll          = "all"
	EventsAllDML       = "all dml"
	EventsAllDDL       = "all ddl"
	EventsNone         = "none"
	EventsNoDML        = "none dml"
	EventsNoDDL        = "none ddl"
	EventsIncompatible = "incompatible ddl changes"
)

var eventClasses = []string{EventsAll, EventsAllDML, EventsAllDDL, EventsNone, EventsNoDML, EventsNoDDL, EventsIncompatible}

// RowEvents are the events that EventsAllDML stands for. Every other event is DDL.
var RowEvents = []string{"insert", "update", "delete"}

// IncompatibleEvents are the events that EventsIncompatible stands for.
var IncompatibleEvents = []string{
	"drop database", "drop table", "truncate table", "rename table",
	"drop column", "rename column", "modify column", "modify columns order", "modify default value",
	"value range decrease", "precision decrease", "remove auto increment", "modify charset", "modify collation",
	"drop index", "rename index", "drop primary key", "drop unique key", "modify constraint", "modify storage engine",
	"drop table partition", "truncate table partition", "reorganize table partition", "rebuild table partition",
	"coalesce table partition", "split table partition", "exchange table partition",
}

var otherDDLEvents = []string{
	"create database", "alter database", "create schema", "alter schema", "drop schema", "modify schema charset and collate",
	"create table", "alter table", "recover table", "create view", "drop view",
	"add column", "set default value", "create index", "add primary key", "alter index visibility",
	"modify table charset and collate", "modify table comment", "rebase auto id", "alter ttl info", "alter ttl remove",
	"add table partition", "alter table partitioning", "remove table partitioning", "multi schema change",
}
