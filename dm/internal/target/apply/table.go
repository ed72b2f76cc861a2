package apply

// Table returns what the plan was made from.
func (p *Plan) Table() Table { return p.table }
