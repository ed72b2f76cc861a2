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
	"drop index", "rename index", "drop primary key", "modify constraint", "modify storage engine",
	"drop table partition", "truncate table partition", "reorganize table partition", "rebuild table partition",
	"coalesce table partition", "exchange table partition",
}

var otherDDLEvents = []string{
	"create database", "alter database", "create schema", "alter schema", "drop schema",
	"create table", "alter table", "create view", "drop view", "add column", "create index",
}

// silentEvents are names that stock DM takes, but that no statement goes by here.
var silentEvents = []string{
	"modify schema charset and collate", "modify table charset and collate", "modify table comment", "recover table",
	"set default value", "add primary key", "drop unique key", "alter index visibility", "rebase auto id",
	"alter ttl info", "alter ttl remove", "multi schema change",
	"add table partition", "split table partition", "alter table partitioning", "remove table partitioning",
}
