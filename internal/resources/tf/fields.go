package tf

import "github.com/hashicorp/terraform-plugin-framework/types"

// Fields reads an object whose attributes may be unset or unknown. One that it lacks is null.
type Fields struct{ types.Object }

// FieldsOfEach reads a list of objects.
func FieldsOfEach(list types.List) (each []Fields) {
	for _, element := range list.Elements() {
		object, _ := element.(types.Object)
		each = append(each, Fields{object})
	}
	return each
}

// Text reads a string.
func (f Fields) Text(name string) types.String {
	text, _ := f.Attributes()[name].(types.String)
	return text
}

// Flag reads a boolean.
func (f Fields) Flag(name string) types.Bool {
	flag, _ := f.Attributes()[name].(types.Bool)
	return flag
}

func (f Fields) object(name string) Fields {
	object, _ := f.Attributes()[name].(types.Object)
	return Fields{object}
}

func (f Fields) list(name string) types.List {
	list, _ := f.Attributes()[name].(types.List)
	return list
}

// Texts reads a list of strings.
func (f Fields) Texts(name string) []string { return ElementsOf(f.list(name)) }

// TextMap reads a map of strings.
func (f Fields) TextMap(name string) map[string]string {
	texts, _ := f.Attributes()[name].(types.Map)
	return StringsOf(texts)
}

// SecretNames reads an attribute that the function of that name has made.
func (f Fields) SecretNames(name string) []string { return parsedEach(parseTrimmedName, f.Texts(name)) }

// mayHaveOneOf allows for an unknown attribute to turn out either way.
func (f Fields) mayHaveOneOf(names ...string) bool {
	set, unknown := 0, 0
	for _, name := range names {
		if value := f.Attributes()[name]; value.IsUnknown() {
			unknown++
		} else if !value.IsNull() {
			set++
		}
	}
	return set == 1 || set == 0 && unknown > 0
}
