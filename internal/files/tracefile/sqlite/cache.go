package sqlite

const (
	cacheSize  = 8 << 20 // bytes
	cacheEntry = 96      // bytes of an entry besides its texts
)

// A Cache keeps what was made of the recent rows of a table to which other tables refer by id.
type Cache[V any] struct {
	table  *Table
	read   func() (value V, textBytes int)
	values map[int64]V
	size   int
}

// NewCache returns a cache of the values that read makes of the table's present row.
func NewCache[V any](table *Table, read func() (value V, textBytes int)) *Cache[V] {
	return &Cache[V]{table: table, read: read, values: map[int64]V{}}
}

// Texts returns a cache of one column.
func (db *DB) Texts(table, column string) *Cache[string] {
	t := db.Table(table)
	texts := t.Need(column)
	return NewCache(t, func() (string, int) {
		text := texts.Text()
		return text, len(text)
	})
}

// Of returns the value of the row to which a column refers, or the zero value if there is none.
func (c *Cache[V]) Of(reference Column) (value V) {
	id := reference.Int()
	if id == 0 && !reference.IsNumber() {
		return value
	}
	value, known := c.values[id]
	if known {
		return value
	}
	var textBytes int
	if c.table.MoveTo(id) {
		value, textBytes = c.read()
	}
	c.size += cacheEntry + textBytes
	if c.size > cacheSize {
		clear(c.values)
		c.size = cacheEntry + textBytes
	}
	c.values[id] = value
	return value
}

// Close frees the cache and its table.
func (c *Cache[V]) Close() {
	c.table.Close()
	clear(c.values)
}
