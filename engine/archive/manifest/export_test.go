package manifest

var EscapeName, WindowsDevice, TooDense = escapeName, windowsDevice, tooDense
